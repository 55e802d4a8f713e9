"""Engram gate forward: two passes over a row, the second from the L1 cache."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, narrow, widen
from tile_ops_kernels.engram_math import STREAMS, gate_of, inverse_rms, similarity


def engram_gate_fwd(hidden: int, save_for_backward: bool) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")

    @T.prim_func
    def engram_gate_fwd(
        hidden_states: T.Tensor((num_tokens, STREAMS, hidden), BF16_BITS),
        kv: T.Tensor((num_tokens, (STREAMS + 1) * hidden), BF16_BITS),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
        output: T.Tensor((num_tokens, STREAMS, hidden), BF16_BITS),
        dot: T.Tensor((num_tokens, STREAMS), "float32"),
        gate_score: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_x: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_k: T.Tensor((num_tokens, STREAMS), "float32"),
        eps: T.float32,
        clamp_value: T.float32,
    ) -> None:
        with T.Kernel(num_tokens) as token:
            sums = T.alloc_local((3,), "float32")
            gate = T.alloc_local((1,), "float32")
            for stream in T.serial(STREAMS):
                T.clear(sums)
                for i in T.serial(hidden):
                    x = widen(hidden_states[token, stream, i])
                    k = widen(kv[token, stream * hidden + i])
                    sums[0] += x * x
                    sums[1] += k * k
                    sums[2] += x * k * weight_fused[stream, i]
                row_rstd_x = inverse_rms(sums[0], hidden, eps)
                row_rstd_k = inverse_rms(sums[1], hidden, eps)
                z = similarity(sums[2], row_rstd_x, row_rstd_k, hidden)
                gate[0] = gate_of(z, clamp_value)
                if save_for_backward:
                    dot[token, stream] = sums[2]
                    gate_score[token, stream] = gate[0]
                    rstd_x[token, stream] = row_rstd_x
                    rstd_k[token, stream] = row_rstd_k
                for i in T.serial(hidden):
                    gated = widen(hidden_states[token, stream, i]) + gate[0] * widen(kv[token, STREAMS * hidden + i])
                    output[token, stream, i] = narrow(gated)

    return engram_gate_fwd
