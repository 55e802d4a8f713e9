"""What a warp does with rows that its lanes share. `layout` shows where each value lies."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul.intrinsics import load_matrices, load_transposed
from tile_ops_kernels.cuda.trimul.layout import (
    GROUP,
    HIDDEN_STEPS,
    QUAD,
    STRIP,
    TILE,
    Strip,
    own_row,
    swizzled,
    thread_place,
    transposed_place,
)
from tile_ops_kernels.cuda.vectors import VECTOR, WORDS, store_vector
from tile_ops_kernels.cuda.words import element
from tile_ops_kernels.trimul_sizes import HIDDEN

# The shape of `values`.
VALUES = (2, HIDDEN // 8, 2)
# A norm's weights in shared memory: for each pair of channels, the two weights and then the two biases.
AFFINE = (HIDDEN // 2, 4)


@T.macro
def sum_over_lanes(values: Any, lanes: int) -> None:
    """Leave each `lanes` neighbours with their totals."""
    for level in T.unroll(lanes.bit_length() - 1):
        for i in T.unroll(int(values.shape[0])):
            values[i] += T.shfl_xor(values[i], 1 << level)


@T.macro
def standardise(values: Any, rstd: Any, lanes: int, eps: Any) -> None:
    """Give each row `values[r, :, :]`, which `lanes` neighbours share, a mean of 0 and a variance of 1."""
    rows, vectors, width = (int(size) for size in values.shape)
    count = lanes * vectors * width
    total = T.alloc_local((rows,), "float32")
    for r in T.unroll(rows):
        total[r] = 0.0
        for v in T.unroll(vectors):
            for i in T.unroll(width // 2):
                total[r] += values[r, v, 2 * i] + values[r, v, 2 * i + 1]
    sum_over_lanes(total, lanes)
    # The mean comes off before the squares are summed, so that a large one costs no precision.
    for r in T.unroll(rows):
        rstd[r] = 0.0
        for v in T.unroll(vectors):
            for i in T.unroll(width):
                values[r, v, i] -= total[r] * (1 / count)
                rstd[r] += values[r, v, i] * values[r, v, i]
    sum_over_lanes(rstd, lanes)
    for r in T.unroll(rows):
        rstd[r] = T.rsqrt(rstd[r] * (1 / count) + eps)
        for v in T.unroll(vectors):
            for i in T.unroll(width):
                values[r, v, i] *= rstd[r]


@T.macro
def stage_affine(affine: Any, weight: Any, bias: Any) -> None:
    thread = T.get_thread_binding()
    if thread < HIDDEN:
        affine[thread // 2, thread % 2] = weight[thread]
        affine[thread // 2, 2 + thread % 2] = bias[thread]


@T.macro
def read_affine(four: Any, affine: Any, j: Any) -> None:
    for i in T.vectorized(4):
        four[i] = affine[QUAD * j + thread_place()[2] % QUAD, i]


@T.macro
def fetch_channels(buffers: Any, arrived: Any, buffer: Any, tensor: Any, first_channel: Any, tile: Any) -> None:
    """Start copying a tile of a tensor that lies by channel. The group's first thread must then arrive."""
    T.tma_copy(
        tensor[first_channel : first_channel + int(buffers.shape[1]), tile * TILE : (tile + 1) * TILE],
        buffers[buffer, :, :],
        barrier=arrived[buffer],
        leader_scope_threads=GROUP,
    )
    T.sync_warp()


@T.macro
def read_channels(values: Any, tiles: Any) -> None:
    """Fill `values` from the group's shared tile, which lies by channel."""
    words = T.alloc_local((WORDS,), "uint32")
    for step in T.unroll(HIDDEN_STEPS):
        load_transposed(words[0], tiles[(thread_place()[0], *transposed_place(step))])
        unpack_step(values, words, step, str(tiles.dtype))


@T.macro
def unpack_step(values: Any, words: Any, step: Any, dtype: str) -> None:
    for i in T.unroll(2 * WORDS):
        values[i // 2 % 2, 2 * step + i // 4, i % 2] = element(words, (), i, dtype)


def load_step(to: Any, tiles: Any, step: Any) -> Any:
    """Load a step of an operand from the group's shared tile, which lies by row, in swizzled vectors."""
    group, warp, lane = thread_place()
    return load_matrices(to, tiles[group, warp * STRIP + lane % 16, swizzled(lane, 2 * step + lane // 16), 0])


@T.macro
def store_rows(tensor: Any, strip: Strip, first_column: Any, pairs: Any) -> None:
    """Write 32 columns, of which the thread has the packed `pairs[h, j]`.

    A quad first transposes its words, so that each lane has 16 neighbouring bytes.
    """
    lane = thread_place()[2]
    traded = T.alloc_local((1,), "uint32")
    for h in T.unroll(2):
        for level in T.unroll(2):
            for other in T.unroll(2):
                low = other << (1 - level)
                high = low + (1 << level)
                is_high = (lane >> level) % 2 == 1
                traded[0] = T.shfl_xor(T.Select(is_high, pairs[h, low], pairs[h, high]), 1 << level)
                pairs[h, low] = T.Select(is_high, traded[0], pairs[h, low])
                pairs[h, high] = T.Select(is_high, pairs[h, high], traded[0])
        if own_row(h) < strip.valid:
            store_vector(tensor[strip.first + own_row(h), first_column + lane % QUAD * VECTOR], pairs[h, 0])
