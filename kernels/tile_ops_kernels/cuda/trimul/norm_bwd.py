"""The backward of the norm of `x`, a warp to a row. It also yields `y` again, for the projections' gradients."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE, prefetch_bulk
from tile_ops_kernels.cuda.trimul.strips import standardise, sum_over_lanes
from tile_ops_kernels.cuda.vectors import WARP
from tile_ops_kernels.cuda.words import element, load_row, words_in
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.sizes import element_bytes
from tile_ops_kernels.trimul_sizes import EPS

WARPS = 8
BLOCKS_PER_CORE = 2
WIDTH = 4
# Of all rows that a thread has in flight.
VECTORS = 4


def trimul_norm_bwd(dim: int, dtype: str, *, cores: int, strided: bool = False) -> Any:
    rows = T.dynamic("rows", "int64")
    blocks = BLOCKS_PER_CORE * cores
    vectors = dim // (WARP * WIDTH)
    together = max(VECTORS // vectors, 1)
    stride = blocks * WARPS * together

    def column(vector: Any) -> Any:
        return (vector * WARP + T.get_thread_binding() % WARP) * WIDTH

    @T.macro
    def read(values: Any, tensor: Any, first: Any) -> None:
        """Rows past the end are zero, and so add nothing to the sums."""
        words = T.alloc_local((together, vectors, words_in(WIDTH, str(tensor.dtype))), "uint32")
        for r in T.unroll(together):
            for v in T.unroll(vectors):
                load_row(words, (r, v), tensor[first + r, column(0)], v * WARP * WIDTH, first + r < rows)
                for i in T.unroll(WIDTH):
                    values[r, v, i] = element(words, (r, v), i, str(tensor.dtype))

    @T.macro
    def prefetch(tensor: Any, first: Any) -> None:
        lane = T.get_thread_binding() % WARP
        if lane < together and first + lane < rows:
            prefetch_bulk(tensor[first + lane, 0], dim * element_bytes(str(tensor.dtype)))

    @T.prim_func
    def trimul_norm_bwd(
        grad_y: T.Tensor((rows, dim), "bfloat16"),
        x: input_rows("x", (rows, dim), dtype, strided),
        weight: T.Tensor((dim,), "float32"),
        bias: T.Tensor((dim,), "float32"),
        y: T.Tensor((rows, dim), "bfloat16"),
        grad_x: T.Tensor((rows, dim), dtype),
        grad_affine: T.Tensor((blocks, 2, dim), "float32"),
    ) -> None:
        with T.Kernel(blocks, threads=WARPS * WARP, prelude=PRELUDE) as block:
            totals = T.alloc_shared((WARPS, 2, dim), "float32")
            affine = T.alloc_local((2, vectors, WIDTH), "float32")
            column_sums = T.alloc_local((2, vectors, WIDTH), "float32")
            values = T.alloc_local((together, vectors, WIDTH), "float32")
            grads = T.alloc_local((together, vectors, WIDTH), "float32")
            rstd = T.alloc_local((together,), "float32")
            row_sums = T.alloc_local((2 * together,), "float32")
            total = T.alloc_local((1,), "float32")
            thread = T.get_thread_binding()
            start = block * WARPS * together
            T.clear(column_sums)
            for v in T.unroll(vectors):
                for i in T.vectorized(WIDTH):
                    affine[0, v, i] = weight[column(v) + i]
                    affine[1, v, i] = bias[column(v) + i]

            for turn in T.serial(T.ceildiv(rows - start, stride)):
                first = start + turn * stride + thread // WARP * together
                prefetch(x, first + stride)
                prefetch(grad_y, first + stride)
                read(values, x, first)
                read(grads, grad_y, first)
                standardise(values, rstd, WARP, EPS)
                T.clear(row_sums)
                for r in T.unroll(together):
                    for v in T.unroll(vectors):
                        for i in T.unroll(WIDTH):
                            column_sums[0, v, i] += grads[r, v, i] * values[r, v, i]
                            column_sums[1, v, i] += grads[r, v, i]
                            grads[r, v, i] *= affine[0, v, i]
                            row_sums[2 * r] += grads[r, v, i]
                            row_sums[2 * r + 1] += grads[r, v, i] * values[r, v, i]
                sum_over_lanes(row_sums, WARP)
                for r in T.unroll(together):
                    if first + r < rows:
                        for v in T.unroll(vectors):
                            for i in T.vectorized(WIDTH):
                                common = (row_sums[2 * r] + values[r, v, i] * row_sums[2 * r + 1]) * (1 / dim)
                                grad_x[first + r, column(v) + i] = T.cast((grads[r, v, i] - common) * rstd[r], dtype)
                            for i in T.vectorized(WIDTH):
                                normal = values[r, v, i] * affine[0, v, i] + affine[1, v, i]
                                y[first + r, column(v) + i] = T.cast(normal, "bfloat16")

            for part in T.unroll(2):
                for v in T.unroll(vectors):
                    for i in T.vectorized(WIDTH):
                        totals[thread // WARP, part, column(v) + i] = column_sums[part, v, i]
            T.sync_threads()
            for turn in T.serial(2 * dim // (WARPS * WARP)):
                at = turn * WARPS * WARP + thread
                total[0] = 0.0
                for warp in T.unroll(WARPS):
                    total[0] += totals[warp, at // dim, at % dim]
                grad_affine[block, at // dim, at % dim] = total[0]

    return trimul_norm_bwd
