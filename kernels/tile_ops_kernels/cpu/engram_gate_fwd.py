"""Engram gate forward: two passes over a row, the second from the L1 cache."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, narrow, widen
from tile_ops_kernels.engram_math import STREAMS, gate_of, inverse_rms, similarity
from tile_ops_kernels.rows import input_rows

SUM_XX, SUM_KK, DOT, SQUARED_TERMS = SUMS = range(4)
# A dot this small beside the norm of its terms is summed again in fp64: see `gate_slope`. One random row in 1,300.
CANCELLED = 2.0**-10


def engram_gate_fwd(hidden: int, save_for_backward: bool, *, strided: bool = False) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")

    @T.prim_func
    def engram_gate_fwd(
        hidden_states: input_rows("hidden_states", (num_tokens, STREAMS, hidden), BF16_BITS, strided),
        kv: input_rows("kv", (num_tokens, (STREAMS + 1) * hidden), BF16_BITS, strided),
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
            sums = T.alloc_local((len(SUMS),), "float32")
            exact_dot = T.alloc_local((1,), "float64")
            gate = T.alloc_local((1,), "float32")
            for stream in T.serial(STREAMS):
                T.clear(sums)
                exact_dot[0] = 0.0
                for i in T.serial(hidden):
                    x = widen(hidden_states[token, stream, i])
                    k = widen(kv[token, stream * hidden + i])
                    sums[SUM_XX] += x * x
                    sums[SUM_KK] += k * k
                    term = x * k * weight_fused[stream, i]
                    sums[DOT] += term
                    sums[SQUARED_TERMS] += term * term
                row_rstd_x = inverse_rms(sums[SUM_XX], hidden, eps)
                row_rstd_k = inverse_rms(sums[SUM_KK], hidden, eps)
                gate[0] = gate_of(similarity(sums[DOT], row_rstd_x, row_rstd_k, hidden), clamp_value)
                for i in T.serial(hidden):
                    gated = widen(hidden_states[token, stream, i]) + gate[0] * widen(kv[token, STREAMS * hidden + i])
                    output[token, stream, i] = narrow(gated)
                if save_for_backward:
                    if sums[DOT] * sums[DOT] < CANCELLED**2 * sums[SQUARED_TERMS]:
                        for i in T.serial(hidden):
                            x_times_k = widen(hidden_states[token, stream, i]) * widen(kv[token, stream * hidden + i])
                            exact_dot[0] += T.float64(x_times_k) * T.float64(weight_fused[stream, i])
                        sums[DOT] = T.float32(exact_dot[0])
                        gate[0] = gate_of(similarity(sums[DOT], row_rstd_x, row_rstd_k, hidden), clamp_value)
                    dot[token, stream] = sums[DOT]
                    gate_score[token, stream] = gate[0]
                    rstd_x[token, stream] = row_rstd_x
                    rstd_k[token, stream] = row_rstd_k

    return engram_gate_fwd
