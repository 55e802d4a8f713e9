"""Engram gate backward for rows too long for a cluster to hold: a block reads each row twice. Not tuned."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.vectors import WARP
from tile_ops_kernels.engram_math import STREAMS, gate_slope, norm_factor, similarity
from tile_ops_kernels.rows import input_rows

THREADS = WARP * WARP


def engram_gate_bwd_wide(hidden: int, *, strided: bool = False) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    num_partials = T.dynamic("num_partials", "int64")
    value_start = STREAMS * hidden

    @T.prim_func
    def engram_gate_bwd_wide(
        grad_out: input_rows("grad_out", (num_tokens, STREAMS, hidden), "bfloat16", strided),
        hidden_states: input_rows("hidden_states", (num_tokens, STREAMS, hidden), "bfloat16", strided),
        kv: input_rows("kv", (num_tokens, (STREAMS + 1) * hidden), "bfloat16", strided),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
        dot: T.Tensor((num_tokens, STREAMS), "float32"),
        gate_score: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_x: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_k: T.Tensor((num_tokens, STREAMS), "float32"),
        grad_hidden_states: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        grad_kv: T.Tensor((num_tokens, (STREAMS + 1) * hidden), "bfloat16"),
        grad_w_partial: T.Tensor((num_partials, STREAMS, hidden), "float32"),
        clamp_value: T.float32,
    ) -> None:
        with T.Kernel(num_partials, STREAMS, threads=THREADS) as (partial, stream):
            total = T.alloc_local((1,), "float32")
            warp_sums = T.alloc_shared((WARP,), "float32", scope="shared")
            thread = T.get_thread_binding()
            for i in T.serial(thread, hidden, THREADS):
                grad_w_partial[partial, stream, i] = 0.0
            for step in T.serial(T.ceildiv(num_tokens - partial, num_partials)):
                token = partial + step * num_partials
                total[0] = 0.0
                for i in T.serial(thread, hidden, THREADS):
                    total[0] += T.float32(grad_out[token, stream, i]) * T.float32(kv[token, value_start + i])
                total[0] = T.warp_reduce_sum(total[0])
                T.sync_threads()
                if thread % WARP == 0:
                    warp_sums[thread // WARP] = total[0]
                T.sync_threads()
                total[0] = T.warp_reduce_sum(warp_sums[thread % WARP])

                row_rstd_x = rstd_x[token, stream]
                row_rstd_k = rstd_k[token, stream]
                z = similarity(dot[token, stream], row_rstd_x, row_rstd_k, hidden)
                grad_z = total[0] * gate_slope(z, gate_score[token, stream], clamp_value)
                grad_dot = similarity(grad_z, row_rstd_x, row_rstd_k, hidden)
                for i in T.serial(thread, hidden, THREADS):
                    x = T.float32(hidden_states[token, stream, i])
                    k = T.float32(kv[token, stream * hidden + i])
                    scaled_weight = grad_dot * weight_fused[stream, i]
                    grad_x = scaled_weight * k - norm_factor(grad_z, z, row_rstd_x, hidden) * x
                    grad_hidden_states[token, stream, i] = T.float32(grad_out[token, stream, i]) + grad_x
                    grad_kv[token, stream * hidden + i] = (
                        scaled_weight * x - norm_factor(grad_z, z, row_rstd_k, hidden) * k
                    )
                    grad_w_partial[partial, stream, i] += grad_dot * x * k

                # The token's four blocks take a quarter of the value each.
                for i in T.serial(stream * (hidden // STREAMS) + thread, (stream + 1) * (hidden // STREAMS), THREADS):
                    total[0] = 0.0
                    for other in T.unroll(STREAMS):
                        total[0] += gate_score[token, other] * T.float32(grad_out[token, other, i])
                    grad_kv[token, value_start + i] = total[0]

    return engram_gate_bwd_wide
