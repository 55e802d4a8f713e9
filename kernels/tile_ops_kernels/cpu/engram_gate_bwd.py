"""Engram gate backward: each block takes every eighth token and sums their weight gradient into its own partial."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, narrow, widen
from tile_ops_kernels.engram_math import STREAMS, gate_slope, norm_factor, similarity
from tile_ops_kernels.rows import input_rows

MAX_PARTIALS = 8


def max_partials(hidden: int, cores: int) -> int:
    return MAX_PARTIALS


def engram_gate_bwd(hidden: int, *, strided: bool = False) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    num_partials = T.dynamic("num_partials", "int64")

    @T.prim_func
    def engram_gate_bwd(
        grad_out: input_rows("grad_out", (num_tokens, STREAMS, hidden), BF16_BITS, strided),
        hidden_states: input_rows("hidden_states", (num_tokens, STREAMS, hidden), BF16_BITS, strided),
        kv: input_rows("kv", (num_tokens, (STREAMS + 1) * hidden), BF16_BITS, strided),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
        dot: T.Tensor((num_tokens, STREAMS), "float32"),
        gate_score: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_x: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_k: T.Tensor((num_tokens, STREAMS), "float32"),
        grad_hidden_states: T.Tensor((num_tokens, STREAMS, hidden), BF16_BITS),
        grad_kv: T.Tensor((num_tokens, STREAMS + 1, hidden), BF16_BITS),
        grad_w_partial: T.Tensor((num_partials, STREAMS, hidden), "float32"),
        clamp_value: T.float32,
    ) -> None:
        # TileLang threads this grid only while it can prove the blocks independent. That takes a constant size,
        # locals that are cleared first, and a single store to each tensor.
        with T.Kernel(MAX_PARTIALS) as partial:
            grad_gate = T.alloc_local((1,), "float32")
            # Held in locals: the compiler cannot know that the stores below leave their sources alone.
            gates = T.alloc_local((STREAMS,), "float32")
            factors = T.alloc_local((3,), "float32")
            grad_kv_rows = T.alloc_local((STREAMS + 1, hidden), BF16_BITS)
            grad_w = T.alloc_local((STREAMS, hidden), "float32")
            T.clear(grad_gate)
            T.clear(gates)
            T.clear(factors)
            T.clear(grad_kv_rows)
            T.clear(grad_w)
            for step in T.serial(T.ceildiv(num_tokens - partial, MAX_PARTIALS)):
                token = step * MAX_PARTIALS + partial
                for stream in T.serial(STREAMS):
                    grad_gate[0] = 0.0
                    for i in T.serial(hidden):
                        grad_gate[0] += widen(grad_out[token, stream, i]) * widen(kv[token, STREAMS * hidden + i])
                    gates[stream] = gate_score[token, stream]
                    row_rstd_x = rstd_x[token, stream]
                    row_rstd_k = rstd_k[token, stream]
                    z = similarity(dot[token, stream], row_rstd_x, row_rstd_k, hidden)
                    grad_z = grad_gate[0] * gate_slope(z, gates[stream], clamp_value)
                    factors[0] = similarity(grad_z, row_rstd_x, row_rstd_k, hidden)
                    factors[1] = norm_factor(grad_z, z, row_rstd_x, hidden)
                    factors[2] = norm_factor(grad_z, z, row_rstd_k, hidden)
                    for i in T.serial(hidden):
                        x = widen(hidden_states[token, stream, i])
                        k = widen(kv[token, stream * hidden + i])
                        scaled_weight = factors[0] * weight_fused[stream, i]
                        grad_x = widen(grad_out[token, stream, i]) + scaled_weight * k - factors[1] * x
                        grad_k = scaled_weight * x - factors[2] * k
                        grad_hidden_states[token, stream, i] = narrow(grad_x)
                        grad_kv_rows[stream, i] = narrow(grad_k)
                        grad_w[stream, i] += factors[0] * x * k
                for i in T.serial(hidden):
                    grad_v = _gated_sum(gates, grad_out, token, i)
                    grad_kv_rows[STREAMS, i] = narrow(grad_v)
                for row, i in T.grid(STREAMS + 1, hidden):
                    grad_kv[token, row, i] = grad_kv_rows[row, i]
            if partial < num_partials:
                for stream, i in T.grid(STREAMS, hidden):
                    grad_w_partial[partial, stream, i] = grad_w[stream, i]

    return engram_gate_bwd


def _gated_sum(gates: Any, grad_out: Any, token: Any, column: Any) -> Any:
    return sum(gates[stream] * widen(grad_out[token, stream, column]) for stream in range(STREAMS))
