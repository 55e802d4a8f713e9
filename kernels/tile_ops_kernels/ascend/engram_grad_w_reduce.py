"""Sums the partial gradients of the fused Engram weight and passes them on to its two factors, a piece on each core."""

from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.pipeline import COPY_IN, COPY_OUT, VECTOR, Pieces, Ring, read_once
from tile_ops_kernels.ascend.row_sums import (
    BATCHES,
    MAX_PARTIAL_WIDTH,
    PARTIALS_PER_BATCH,
    WIDTH_MULTIPLE,
    RowSum,
    sum_partials,
)
from tile_ops_kernels.ascend.vectors import columns, load, on_cores, store, vector_code
from tile_ops_kernels.engram_math import STREAMS


def engram_grad_w_reduce(hidden: int, *, cores: int) -> Any:
    num_partials = T.dynamic("num_partials", "int64")
    elements = STREAMS * hidden
    pieces = Pieces.for_cores(elements, cores, WIDTH_MULTIPLE, MAX_PARTIAL_WIDTH)
    operands, results = Ring(COPY_IN, VECTOR, 1, first_flag=BATCHES.slots), Ring(VECTOR, COPY_OUT, 1)

    @T.prim_func
    def engram_grad_w_reduce(
        grad_w_partial: T.Tensor((num_partials, STREAMS, hidden), "float32"),
        weight_hidden: T.Tensor((STREAMS, hidden), "bfloat16"),
        weight_embed: T.Tensor((STREAMS, hidden), "bfloat16"),
        grad_weight_hidden: T.Tensor((STREAMS, hidden), "float32"),
        grad_weight_embed: T.Tensor((STREAMS, hidden), "float32"),
    ) -> None:
        blocks = min(cores, pieces.count)
        with on_cores(blocks) as core:
            row_sum = RowSum(PARTIALS_PER_BATCH, pieces.size, "float32")
            other_weights = T.alloc_shared((2, pieces.size), "bfloat16")
            old_grads = T.alloc_shared((2, pieces.size), "float32")
            new_grads = T.alloc_shared((2, pieces.size), "float32")
            flat_weights = [T.reshape(weight, (elements,)) for weight in (weight_embed, weight_hidden)]
            flat_grads = [T.reshape(grad, (elements,)) for grad in (grad_weight_hidden, grad_weight_embed)]
            with BATCHES.in_use(), operands.in_use(), results.in_use():
                for turn in T.serial(T.ceildiv(pieces.count - core, blocks)):
                    own, width = pieces.at(turn * blocks + core)
                    with operands.filling(turn):
                        for index in (0, 1):
                            read_once(flat_weights[index][own], other_weights[index, :width])
                            read_once(flat_grads[index][own], old_grads[index, :width])
                    sum_partials(row_sum, T.reshape(grad_w_partial, (num_partials, elements)), own.start, width)
                    with operands.draining(turn), results.filling(turn), vector_code():
                        _update_grads(row_sum, other_weights, old_grads, new_grads)
                    with results.draining(turn):
                        for index in (0, 1):
                            T.copy(new_grads[index, :width], flat_grads[index][own])

    return engram_grad_w_reduce


def _update_grads(row_sum: RowSum, other_weights: Any, old_grads: Any, new_grads: Any) -> None:
    for column in columns(row_sum.width):
        grad_fused = load(row_sum.total[column])
        for index in range(2):
            grad = load(old_grads[index, column]).plus_product(grad_fused, load(other_weights[index, column]))
            store(new_grads[index, column], grad)
