"""Rounds the triangle update's six matrices to fp16 panels: those of the input's passes, then those of the output."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE, pack
from tile_ops_kernels.cuda.trimul.layout import (
    GATED_CHANNELS,
    GATED_PASSES,
    PANEL_COLUMNS,
    PANEL_DEPTH,
    input_panels,
    memory_column,
    output_panels,
    swizzled,
)
from tile_ops_kernels.cuda.vectors import VECTOR, WORDS, store_vector
from tile_ops_kernels.trimul_sizes import HIDDEN

THREADS = 128
VECTORS_PER_ROW = PANEL_DEPTH // VECTOR
ROWS_PER_BLOCK = THREADS // VECTORS_PER_ROW


def trimul_pack(dim: int, dtype: str) -> Any:
    first_output = input_panels(dim)
    count = first_output + output_panels(dim)

    @T.prim_func
    def trimul_pack(
        left_proj: T.Tensor((HIDDEN, dim), "float32"),
        right_proj: T.Tensor((HIDDEN, dim), "float32"),
        left_gate: T.Tensor((HIDDEN, dim), "float32"),
        right_gate: T.Tensor((HIDDEN, dim), "float32"),
        out_gate: T.Tensor((HIDDEN, dim), "float32"),
        to_out: T.Tensor((dim, HIDDEN), "float32"),
        panels: T.Tensor((count, PANEL_COLUMNS, PANEL_DEPTH), "float16"),
    ) -> None:
        with T.Kernel(PANEL_COLUMNS // ROWS_PER_BLOCK, count, threads=THREADS, prelude=PRELUDE) as (part, panel):
            values = T.alloc_local((VECTOR,), "float32")
            words = T.alloc_local((WORDS,), "uint32")
            thread = T.get_thread_binding()
            column = part * ROWS_PER_BLOCK + thread // VECTORS_PER_ROW
            vector = thread % VECTORS_PER_ROW
            pass_ = panel // (dim // PANEL_DEPTH)
            depth = panel % (dim // PANEL_DEPTH) * PANEL_DEPTH + vector * VECTOR
            channel = pass_ % 2 * GATED_CHANNELS + column % GATED_CHANNELS

            if panel >= first_output:
                row = (panel - first_output) // 2 * PANEL_COLUMNS + memory_column(column, dtype)
                _read(values, to_out, row, (panel - first_output) % 2 * PANEL_DEPTH + vector * VECTOR)
            elif pass_ == GATED_PASSES:
                _read(values, out_gate, column, depth)
            elif pass_ < 2 and column < GATED_CHANNELS:
                _read(values, left_proj, channel, depth)
            elif pass_ < 2:
                _read(values, left_gate, channel, depth)
            elif column < GATED_CHANNELS:
                _read(values, right_proj, channel, depth)
            else:
                _read(values, right_gate, channel, depth)

            # p * sigmoid(g) = p/2 * (1 + tanh(g/2)), so every matrix comes halved.
            for i in T.unroll(WORDS):
                words[i] = pack(0.5 * values[2 * i], 0.5 * values[2 * i + 1], "float16")
            store_vector(panels[panel, column, swizzled(column, vector) * VECTOR], words[0])

    return trimul_pack


@T.macro
def _read(values: Any, matrix: Any, row: Any, start: Any) -> None:
    for i in T.vectorized(VECTOR):
        values[i] = matrix[row, start + i]
