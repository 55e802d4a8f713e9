"""Sums the partial gradients of the fused Engram weight and passes them on to its two factors.

The time is memory latency, so a block splits the partials among groups of threads that load them all at once.
"""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.vectors import PRELUDE, stream_vector
from tile_ops_kernels.engram_math import HIDDEN_MULTIPLE, STREAMS

COLUMNS = HIDDEN_MULTIPLE
FLOATS = 4  # in a vector
GROUP_THREADS = COLUMNS // FLOATS
# One batch then covers the 66 partials of an H100's backward.
GROUPS = 8
LOADS_IN_FLIGHT = 9


def engram_grad_w_reduce(hidden: int) -> Any:
    num_partials = T.dynamic("num_partials", "int64")

    @T.prim_func
    def engram_grad_w_reduce(
        grad_w_partial: T.Tensor((num_partials, STREAMS, hidden), "float32"),
        weight_hidden: T.Tensor((STREAMS, hidden), "bfloat16"),
        weight_embed: T.Tensor((STREAMS, hidden), "bfloat16"),
        grad_weight_hidden: T.Tensor((STREAMS, hidden), "float32"),
        grad_weight_embed: T.Tensor((STREAMS, hidden), "float32"),
    ) -> None:
        with T.Kernel(hidden // COLUMNS, STREAMS, threads=GROUPS * GROUP_THREADS, prelude=PRELUDE) as (block, stream):
            loaded = T.alloc_local((LOADS_IN_FLIGHT, FLOATS), "float32")
            total = T.alloc_local((FLOATS,), "float32")
            grads = T.alloc_local((2,), "float32")
            weights = T.alloc_local((2,), "bfloat16")
            group_totals = T.alloc_shared((GROUPS, COLUMNS), "float32", scope="shared")
            thread = T.get_thread_binding()
            group = thread // GROUP_THREADS
            offset = thread % GROUP_THREADS * FLOATS
            column = block * COLUMNS + thread

            if thread < COLUMNS:
                grads[0] = grad_weight_hidden[stream, column]
                grads[1] = grad_weight_embed[stream, column]
                weights[0] = weight_hidden[stream, column]
                weights[1] = weight_embed[stream, column]

            T.clear(total)
            for batch in T.unroll(T.ceildiv(T.cast(num_partials, "int32"), GROUPS * LOADS_IN_FLIGHT), unroll_factor=1):
                T.clear(loaded)
                for i in T.unroll(LOADS_IN_FLIGHT):
                    partial = (batch * LOADS_IN_FLIGHT + i) * GROUPS + group
                    if partial < num_partials:
                        stream_vector(loaded[i, 0], grad_w_partial[partial, stream, block * COLUMNS + offset])
                for i in T.unroll(LOADS_IN_FLIGHT):
                    for j in T.unroll(FLOATS):
                        total[j] += loaded[i, j]
            for j in T.vectorized(FLOATS):
                group_totals[group, offset + j] = total[j]
            T.sync_threads()

            if thread < COLUMNS:
                total[0] = 0.0
                for i in T.unroll(GROUPS):
                    total[0] += group_totals[i, thread]
                grad_weight_hidden[stream, column] = grads[0] + total[0] * T.cast(weights[1], "float32")
                grad_weight_embed[stream, column] = grads[1] + total[0] * T.cast(weights[0], "float32")

    return engram_grad_w_reduce
