"""Engram gate forward: one block per token and stream, whose row waits in registers for its gate.

Blocks start in memory order, so the card streams through the tensors as a copy does. A token's four blocks run
together and share its value through the L2 cache.
"""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.vectors import (
    PRELUDE,
    VECTOR,
    WARP,
    WORDS,
    ceil_div,
    load_vector,
    pack,
    store_vector,
    unpack,
)
from tile_ops_kernels.engram_math import STREAMS, gate_of, inverse_rms, similarity

# With fewer, a long row takes so many threads that one block fills a multiprocessor, and its loads stop while it sums.
MIN_VECTORS_PER_THREAD = 2
MAX_THREADS = 512
SUM_XX, SUM_KK, SUM_XKW = SUMS = range(3)


def engram_gate_fwd(hidden: int, save_for_backward: bool) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    vectors = max(MIN_VECTORS_PER_THREAD, ceil_div(hidden, MAX_THREADS * VECTOR))
    warps = ceil_div(hidden, vectors * WARP * VECTOR)
    threads = warps * WARP

    def column(thread: Any, i: Any) -> Any:
        return (i * threads + thread) * VECTOR

    @T.prim_func
    def engram_gate_fwd(
        hidden_states: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        kv: T.Tensor((num_tokens, (STREAMS + 1) * hidden), "bfloat16"),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
        output: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        dot: T.Tensor((num_tokens, STREAMS), "float32"),
        gate_score: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_x: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_k: T.Tensor((num_tokens, STREAMS), "float32"),
        eps: T.float32,
        clamp_value: T.float32,
    ) -> None:
        with T.Kernel(num_tokens * STREAMS, threads=threads, prelude=PRELUDE) as row:
            x = T.alloc_local((vectors, WORDS), "uint32")
            k = T.alloc_local((vectors, WORDS), "uint32")
            v = T.alloc_local((vectors, WORDS), "uint32")
            weight = T.alloc_local((vectors, VECTOR), "float32")
            sums = T.alloc_local((len(SUMS),), "float32")
            # A plain name would be substituted into the last loop, and computed for every element.
            gate = T.alloc_local((1,), "float32")
            warp_sums = T.alloc_shared((len(SUMS), warps), "float32", scope="shared")
            thread = T.get_thread_binding()
            token = row // STREAMS
            stream = row % STREAMS

            # The value is needed last, but loaded first: the sums then hide its latency.
            for i in T.unroll(vectors):
                if column(thread, i) < hidden:
                    load_vector(v[i, 0], kv[token, STREAMS * hidden + column(thread, i)])
            for i in T.unroll(vectors):
                if column(thread, i) < hidden:
                    load_vector(x[i, 0], hidden_states[token, stream, column(thread, i)])
                    load_vector(k[i, 0], kv[token, stream * hidden + column(thread, i)])
            for i in T.unroll(vectors):
                if column(thread, i) < hidden:
                    for j in T.vectorized(VECTOR):
                        weight[i, j] = weight_fused[stream, column(thread, i) + j]

            T.clear(sums)
            for i in T.unroll(vectors):
                if column(thread, i) < hidden:
                    for j in T.unroll(VECTOR):
                        x_j = unpack(x[i, j // 2], j % 2)
                        k_j = unpack(k[i, j // 2], j % 2)
                        sums[SUM_XX] += x_j * x_j
                        sums[SUM_KK] += k_j * k_j
                        sums[SUM_XKW] += x_j * k_j * weight[i, j]
            for j in T.unroll(len(SUMS)):
                sums[j] = T.warp_reduce_sum(sums[j])
            if thread % WARP == 0:
                for j in T.unroll(len(SUMS)):
                    warp_sums[j, thread // WARP] = sums[j]
            T.sync_threads()
            T.clear(sums)
            for j in T.unroll(len(SUMS)):
                for warp in T.unroll(warps):
                    sums[j] += warp_sums[j, warp]

            row_rstd_x = inverse_rms(sums[SUM_XX], hidden, eps)
            row_rstd_k = inverse_rms(sums[SUM_KK], hidden, eps)
            gate[0] = gate_of(similarity(sums[SUM_XKW], row_rstd_x, row_rstd_k, hidden), clamp_value)
            for i in T.unroll(vectors):
                if column(thread, i) < hidden:
                    for j in T.unroll(WORDS):
                        low = unpack(x[i, j], 0) + gate[0] * unpack(v[i, j], 0)
                        high = unpack(x[i, j], 1) + gate[0] * unpack(v[i, j], 1)
                        x[i, j] = pack(low, high)
                    store_vector(output[token, stream, column(thread, i)], x[i, 0])
            if save_for_backward and thread == 0:
                dot[token, stream] = sums[SUM_XKW]
                gate_score[token, stream] = gate[0]
                rstd_x[token, stream] = row_rstd_x
                rstd_k[token, stream] = row_rstd_k

    return engram_gate_fwd
