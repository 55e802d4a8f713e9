"""The product of the two Engram weights. It is so small that one piece for each core is usually all of it."""

from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import LINE_ELEMENTS
from tile_ops_kernels.ascend.pipeline import COPY_IN, COPY_OUT, VECTOR, Pieces, Ring, read_once
from tile_ops_kernels.ascend.vectors import columns, load, on_cores, store, vector_code
from tile_ops_kernels.engram_math import STREAMS

MAX_PIECE = 8192
SLOTS = 2


def engram_fused_weight(hidden: int, *, cores: int) -> Any:
    elements = STREAMS * hidden
    pieces = Pieces.for_cores(elements, cores, LINE_ELEMENTS, MAX_PIECE)
    blocks = min(cores, pieces.count)
    inputs, outputs = Ring(COPY_IN, VECTOR, SLOTS), Ring(VECTOR, COPY_OUT, SLOTS)

    @T.prim_func
    def engram_fused_weight(
        weight_hidden: T.Tensor((STREAMS, hidden), "bfloat16"),
        weight_embed: T.Tensor((STREAMS, hidden), "bfloat16"),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
    ) -> None:
        with on_cores(blocks) as core:
            factors = T.alloc_shared((SLOTS, 2, pieces.size), "bfloat16")
            product = T.alloc_shared((SLOTS, pieces.size), "float32")
            with inputs.in_use(), outputs.in_use():
                for step in T.serial(T.ceildiv(pieces.count - core, blocks)):
                    own, width = pieces.at(step * blocks + core)
                    with inputs.filling(step) as slot:
                        for index, weight in enumerate((weight_hidden, weight_embed)):
                            read_once(T.reshape(weight, (elements,))[own], factors[slot, index, :width])
                    with inputs.draining(step) as slot, outputs.filling(step), vector_code():
                        _multiply(factors, product, slot, pieces.size)
                    with outputs.draining(step) as slot:
                        T.copy(product[slot, :width], T.reshape(weight_fused, (elements,))[own])

    return engram_fused_weight


def _multiply(factors: Any, product: Any, slot: Any, width: int) -> None:
    for column in columns(width):
        store(product[slot, column], load(factors[slot, 0, column]) * load(factors[slot, 1, column]))
