"""Sums the partial gradients of the fused Engram weight and passes them on to its two factors."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, widen
from tile_ops_kernels.engram_math import HIDDEN_MULTIPLE, STREAMS

# Runs this long keep the prefetcher going, while their sums stay in the L1 cache.
MAX_COLUMNS = 2048


def engram_grad_w_reduce(hidden: int) -> Any:
    num_partials = T.dynamic("num_partials", "int64")
    columns = max(size for size in range(HIDDEN_MULTIPLE, MAX_COLUMNS + 1, HIDDEN_MULTIPLE) if hidden % size == 0)

    @T.prim_func
    def engram_grad_w_reduce(
        grad_w_partial: T.Tensor((num_partials, STREAMS, hidden), "float32"),
        weight_hidden: T.Tensor((STREAMS, hidden), BF16_BITS),
        weight_embed: T.Tensor((STREAMS, hidden), BF16_BITS),
        grad_weight_hidden: T.Tensor((STREAMS, hidden), "float32"),
        grad_weight_embed: T.Tensor((STREAMS, hidden), "float32"),
    ) -> None:
        with T.Kernel(STREAMS) as stream:
            total = T.alloc_local((columns,), "float32")
            for run in T.serial(hidden // columns):
                T.clear(total)
                for partial in T.serial(num_partials):
                    for i in T.serial(columns):
                        total[i] += grad_w_partial[partial, stream, run * columns + i]
                for i in T.serial(columns):
                    column = run * columns + i
                    grad_weight_hidden[stream, column] += total[i] * widen(weight_embed[stream, column])
                    grad_weight_embed[stream, column] += total[i] * widen(weight_hidden[stream, column])

    return engram_grad_w_reduce
