"""The backward of `output`, but for the gradient of its matrix, for which it yields the matrix's input again.

As there, a block keeps the matrix in shared memory and its warp groups work apart. Gradients can have any scale, so
they and all that multiplies them are bf16.
"""

from typing import Any

import tilelang.language as T
from tilelang.layout import make_full_bank_swizzled_layout

from tile_ops_kernels.cuda.trimul import layout, strips
from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE, finish_products, pack, start_product, store_transposed
from tile_ops_kernels.cuda.trimul.layout import (
    GROUP,
    HIDDEN_STEPS,
    PANEL_DEPTH,
    QUAD,
    STEPS_PER_PANEL,
    SUMS,
    TILE,
    Strip,
    own_row,
    thread_place,
)
from tile_ops_kernels.cuda.vectors import VECTOR, WARP, WORDS, stream_vector, unpack_fp16
from tile_ops_kernels.cuda.words import load_row
from tile_ops_kernels.trimul_sizes import HIDDEN, PROJECTED


def trimul_output_bwd(dim: int, dtype: str, *, cores: int) -> Any:
    rows = T.dynamic("rows", "int64")
    positions = T.dynamic("positions", "int64")
    tiles = T.dynamic("tiles", "int64")
    groups = layout.output_groups(layout.output_panels(dim))
    walk = layout.Walk(groups, cores)

    @T.macro
    def fetch(products: Any, product_tiles: Any, arrived: Any, tile: Any) -> None:
        group = thread_place()[0]
        strips.fetch_channels(product_tiles, arrived, group, products, 0, tile)
        if T.get_thread_binding() % GROUP == 0:
            T.mbarrier_arrive(arrived[group])

    @T.prim_func
    def trimul_output_bwd(
        grad_out: T.Tensor((rows, dim), "bfloat16"),
        products: T.Tensor((HIDDEN, positions), layout.side_dtype(dtype)),
        gate: T.Tensor(layout.gate_shape(tiles), "float16"),
        norm_weight: T.Tensor((HIDDEN,), "float32"),
        norm_bias: T.Tensor((HIDDEN,), "float32"),
        to_out: T.Tensor((dim, HIDDEN), "float32"),
        gated: T.Tensor((rows, HIDDEN), "bfloat16"),
        grad_products: T.Tensor((HIDDEN, positions), "bfloat16"),
        grad_projected: T.Tensor((rows, PROJECTED), "bfloat16"),
        grad_affine: T.Tensor((cores, 2, HIDDEN), "float32"),
        n: T.int32,
        eps: T.float32,
    ) -> None:
        with T.Kernel(cores, threads=groups * GROUP, prelude=PRELUDE) as block:
            matrix = T.alloc_shared((dim // PANEL_DEPTH, HIDDEN, PANEL_DEPTH), "bfloat16")
            product_tiles = T.alloc_shared((groups, HIDDEN, TILE), layout.side_dtype(dtype))
            staged = T.alloc_shared((groups, HIDDEN, TILE), "bfloat16")
            affine = T.alloc_shared(strips.AFFINE, "float32")
            T.annotate_layout({tile: make_full_bank_swizzled_layout(tile) for tile in (product_tiles, staged)})
            arrived = T.alloc_barrier([1] * groups)
            gates = T.alloc_local((HIDDEN_STEPS, WORDS), "uint32")
            standard = T.alloc_local((2, HIDDEN // 8), "uint32")
            rstd = T.alloc_local((2,), "float32")
            sums = T.alloc_local((SUMS,), "float32")
            row_sums = T.alloc_local((4,), "float32")
            column_sums = T.alloc_local((HIDDEN // 8,), "float32")
            thread, group = T.get_thread_binding(), thread_place()[0]
            turns = walk.turns(positions)

            if turns > 0:
                fetch(products, product_tiles, arrived, walk.tile(0))
            strips.stage_affine(affine, norm_weight, norm_bias)
            _stage_matrix(matrix, to_out, groups)
            T.clear(column_sums)
            T.sync_threads()

            for turn in T.serial(turns):
                tile = walk.tile(turn)
                strip = layout.locate_strip(tile, n)
                for step in T.unroll(HIDDEN_STEPS):
                    stream_vector(gates[step, 0], gate[T.int64(tile), step, thread % GROUP, 0])
                _multiply(sums, grad_out, strip, matrix)
                T.mbarrier_wait_parity(arrived[group], turn % 2)
                _standardise(standard, rstd, product_tiles, eps)
                # Past this barrier, both of the group's buffers have been read.
                T.tma_store_wait(0)
                T.sync_threads(1 + group, GROUP)
                if turn + 1 < turns:
                    fetch(products, product_tiles, arrived, walk.tile(turn + 1))
                _through_gate(sums, row_sums, column_sums, standard, gates, affine, strip, gated, grad_projected)
                _through_norm(staged, sums, row_sums, standard, rstd)
                T.fence_proxy_async()
                T.sync_threads(1 + group, GROUP)
                T.tma_copy(
                    staged[group, :, :], grad_products[:, tile * TILE : (tile + 1) * TILE], leader_scope_threads=GROUP
                )
            T.tma_store_wait(0)
            _store_column_sums(grad_affine, block, column_sums, affine, groups)

    return trimul_output_bwd


@T.macro
def _stage_matrix(matrix: Any, to_out: Any, groups: int) -> None:
    """Transpose the matrix into panels, with its inputs in the order in which `_multiply` loads them."""
    vector = T.alloc_local((VECTOR,), "bfloat16")
    channel = T.get_thread_binding() % GROUP
    for turn in T.serial(int(to_out.shape[0]) // (VECTOR * groups)):
        at = turn * groups + thread_place()[0]
        for i in T.unroll(VECTOR):
            vector[i] = T.cast(to_out[layout.memory_column(at * VECTOR + i, "bfloat16"), channel], "bfloat16")
        for i in T.vectorized(VECTOR):
            matrix[at // 8, channel, layout.swizzled(channel, at % 8) * VECTOR + i] = vector[i]
    T.fence_proxy_async()


@T.macro
def _multiply(sums: Any, grad_out: Any, strip: Strip, matrix: Any) -> None:
    """The gradient of the matrix's input. It is zero for padding."""
    loaded = T.alloc_local((2, 4, WORDS), "uint32")
    operand = T.alloc_local((HIDDEN_STEPS, WORDS), "uint32")
    # Or the compiler keeps the last tile's sums for the first product, which ignores them, and spills.
    T.clear(sums)
    T.warpgroup_fence_operand(sums, num_regs=SUMS)
    for part in T.unroll(int(grad_out.shape[1]) // 128):
        for h in T.unroll(2):
            source = strip.first + own_row(h), thread_place()[2] % QUAD * VECTOR
            for v in T.unroll(4):
                load_row(loaded, (h, v), grad_out[source], 128 * part + 32 * v, own_row(h) < strip.valid)
        for j in T.unroll(2 * HIDDEN_STEPS):
            for h in T.unroll(2):
                operand[j // 2, j % 2 * 2 + h] = loaded[h, j // WORDS, j % WORDS]
        T.warpgroup_fence_operand(operand, num_regs=HIDDEN_STEPS * WORDS)
        for panel in T.unroll(2):
            start_product(sums, operand, panel * STEPS_PER_PANEL, matrix, 2 * part + panel, part + panel > 0)
        finish_products(sums)


@T.macro
def _standardise(standard: Any, rstd: Any, product_tiles: Any, eps: Any) -> None:
    """The standardised products wait in fp16, which halves their registers."""
    values = T.alloc_local(strips.VALUES, "float32")
    strips.read_channels(values, product_tiles)
    strips.standardise(values, rstd, QUAD, eps)
    for h in T.unroll(2):
        for j in T.unroll(HIDDEN // 8):
            standard[h, j] = pack(values[h, j, 0], values[h, j, 1], "float16")


@T.macro
def _through_gate(
    sums: Any,
    row_sums: Any,
    column_sums: Any,
    standard: Any,
    gates: Any,
    affine: Any,
    strip: Strip,
    gated: Any,
    grad_projected: Any,
) -> None:
    """Leave in `sums` the gradient of `standard`, and in `row_sums` its sums, plain and weighted by `standard`."""
    four = T.alloc_local((4,), "float32")
    grad_four = T.alloc_local((4,), "float32")
    pairs = T.alloc_local((2, 2), "float32")
    gated_pairs = T.alloc_local((2, WORDS), "uint32")
    gate_pairs = T.alloc_local((2, WORDS), "uint32")
    T.clear(row_sums)
    for j in T.unroll(HIDDEN // 8):
        strips.read_affine(four, affine, j)
        T.clear(grad_four)
        for h in T.unroll(2):
            for e in T.unroll(2):
                at = 4 * j + 2 * h + e
                sigmoid = 0.5 * unpack_fp16(gates[j // 2, j % 2 * 2 + h], e)
                pairs[0, e] = (unpack_fp16(standard[h, j], e) * four[e] + four[2 + e]) * sigmoid
                pairs[1, e] = sums[at] * pairs[0, e] * (1 - sigmoid)
                sums[at] *= sigmoid
                grad_four[e] += sums[at] * unpack_fp16(standard[h, j], e)
                grad_four[2 + e] += sums[at]
                sums[at] *= four[e]
                row_sums[h] += sums[at]
                row_sums[2 + h] += sums[at] * unpack_fp16(standard[h, j], e)
            gated_pairs[h, j % WORDS] = pack(pairs[0, 0], pairs[0, 1], "bfloat16")
            gate_pairs[h, j % WORDS] = pack(pairs[1, 0], pairs[1, 1], "bfloat16")
        _add_over_quads(column_sums, j, grad_four)
        if j % WORDS == WORDS - 1:
            strips.store_rows(gated, strip, j // WORDS * 32, gated_pairs)
            strips.store_rows(grad_projected, strip, 4 * HIDDEN + j // WORDS * 32, gate_pairs)
    strips.sum_over_lanes(row_sums, QUAD)


@T.macro
def _add_over_quads(column_sums: Any, j: Any, four: Any) -> None:
    """Quad `q` keeps the sum of `four[q % 4]` over four quads. Keeping all four would take 64 registers."""
    quad = thread_place()[2] // QUAD
    for i in T.unroll(2):
        given = T.Select(quad % 4 >= 2, four[i], four[2 + i])
        four[i] = T.Select(quad % 4 >= 2, four[2 + i], four[i]) + T.shfl_xor(given, 2 * QUAD)
    given = T.Select(quad % 2 == 1, four[0], four[1])
    column_sums[j] += T.Select(quad % 2 == 1, four[1], four[0]) + T.shfl_xor(given, QUAD)


@T.macro
def _through_norm(staged: Any, sums: Any, row_sums: Any, standard: Any, rstd: Any) -> None:
    pair = T.alloc_local((2,), "float32")
    words = T.alloc_local((WORDS,), "uint32")
    # Or the compiler keeps what it unpacked before, and spills.
    T.warpgroup_fence_operand(standard, num_regs=SUMS // 2)
    for step in T.unroll(HIDDEN_STEPS):
        for w in T.unroll(WORDS):
            h = w % 2
            for e in T.unroll(2):
                common = row_sums[h] + unpack_fp16(standard[h, 2 * step + w // 2], e) * row_sums[2 + h]
                pair[e] = (sums[8 * step + 2 * w + e] - common * (1 / HIDDEN)) * rstd[h]
            words[w] = pack(pair[0], pair[1], "bfloat16")
        store_transposed(staged[(thread_place()[0], *layout.transposed_place(step))], words[0])


@T.macro
def _store_column_sums(grad_affine: Any, block: Any, column_sums: Any, totals: Any, groups: int) -> None:
    """The warps add to the shared `totals` one after another, so that the bits repeat."""
    thread, lane = T.get_thread_binding(), thread_place()[2]
    for j in T.unroll(HIDDEN // 8):
        column_sums[j] += T.shfl_xor(column_sums[j], WARP // 2)
    for warp in T.serial(groups * GROUP // WARP):
        T.sync_threads()
        if thread // WARP == warp and lane < WARP // 2:
            for j in T.unroll(HIDDEN // 8):
                at = (QUAD * j + lane % QUAD, lane // QUAD)
                totals[at] = T.Select(warp == 0, 0.0, totals[at]) + column_sums[j]
    T.sync_threads()
    if thread < HIDDEN:
        for part in T.unroll(2):
            grad_affine[block, part, thread] = totals[thread // 2, 2 * part + thread % 2]
