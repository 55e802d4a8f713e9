"""The forward's second half: normalises the products, gates them and projects them to the output.

A block stays on its multiprocessor with its matrices in shared memory. Its warp groups work apart, each on a tile, and
each fetches its next tile while it multiplies and stores this one. Beside the products comes either the stored output
gate, or `x`, from which the gate is computed again.
"""

from typing import Any

import tilelang.language as T
from tilelang.layout import make_full_bank_swizzled_layout

from tile_ops_kernels.cuda.trimul import layout, strips
from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE, copy_bulk, finish_products, pack, start_product, tanh
from tile_ops_kernels.cuda.trimul.layout import (
    GATED_PASSES,
    GROUP,
    HIDDEN_STEPS,
    PANEL_BYTES,
    PANEL_COLUMNS,
    PANEL_DEPTH,
    QUAD,
    STEPS_PER_PANEL,
    STRIP,
    SUMS,
    TILE,
    TILE_BYTES,
    Strip,
    locate_strip,
    own_row,
    thread_place,
)
from tile_ops_kernels.cuda.vectors import VECTOR, WORDS, copy_vector_async, store_vector, unpack_fp16
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.trimul_sizes import EPS, HIDDEN


def trimul_output(dim: int, dtype: str, *, cores: int, strided: bool = False) -> Any:
    rows = T.dynamic("rows", "int64")
    positions = T.dynamic("positions", "int64")
    tiles = T.dynamic("tiles", "int64")
    recomputes = layout.recomputes_gate(dim, dtype)
    first_panel = layout.input_panels(dim, GATED_PASSES) if recomputes else layout.input_panels(dim)
    count = layout.panels_shape(dim)[0] - first_panel
    gate_panels = count - layout.output_panels(dim)
    groups = layout.output_groups(count)
    walk = layout.Walk(groups, cores)
    beside_shape = (groups, TILE, dim // VECTOR, WORDS) if recomputes else (groups, HIDDEN_STEPS, GROUP, WORDS)

    @T.macro
    def fetch(
        products: Any, gate: Any, x: Any, product_tiles: Any, beside: Any, arrived: Any, tile: Any, n: Any
    ) -> None:
        group = thread_place()[0]
        strips.fetch_channels(product_tiles, arrived, group, products, 0, tile)
        if recomputes:
            if T.get_thread_binding() % GROUP == 0:
                T.mbarrier_arrive(arrived[group])
            _fetch_rows(beside, x, locate_strip(tile, n))
        elif T.get_thread_binding() % GROUP == 0:
            T.mbarrier_arrive_expect_tx(arrived[group], TILE_BYTES)
            copy_bulk(beside[group, 0, 0, 0], gate[T.int64(tile), 0, 0, 0], TILE_BYTES, arrived[group])

    @T.prim_func
    def trimul_output(
        products: T.Tensor((HIDDEN, positions), layout.side_dtype(dtype)),
        gate: T.Tensor(layout.gate_shape(tiles), "float16"),
        x: input_rows("x", (rows, dim), dtype, strided),
        x_weight: T.Tensor((dim,), "float32"),
        x_bias: T.Tensor((dim,), "float32"),
        norm_weight: T.Tensor((HIDDEN,), "float32"),
        norm_bias: T.Tensor((HIDDEN,), "float32"),
        panels: T.Tensor(layout.panels_shape(dim), "float16"),
        out: T.Tensor((rows, dim), dtype),
        n: T.int32,
        eps: T.float32,
    ) -> None:
        with T.Kernel(cores, threads=groups * GROUP, prelude=PRELUDE):
            matrices = T.alloc_shared((count, PANEL_COLUMNS, PANEL_DEPTH), "float16")
            product_tiles = T.alloc_shared((groups, HIDDEN, TILE), layout.side_dtype(dtype))
            beside = T.alloc_shared(beside_shape, "uint32")
            affine = T.alloc_shared(strips.AFFINE, "float32")
            x_affine = T.alloc_shared(strips.AFFINE, "float32")
            T.annotate_layout({product_tiles: make_full_bank_swizzled_layout(product_tiles)})
            matrices_arrived = T.alloc_barrier([1])
            arrived = T.alloc_barrier([1] * groups)
            operand = T.alloc_local((HIDDEN_STEPS, WORDS), "uint32")
            values = T.alloc_local(strips.VALUES, "float32")
            sums = T.alloc_local((SUMS,), "float32")
            thread, group = T.get_thread_binding(), thread_place()[0]
            turns = walk.turns(positions)

            if turns > 0:
                fetch(products, gate, x, product_tiles, beside, arrived, walk.tile(0), n)
            if thread == 0:
                T.mbarrier_arrive_expect_tx(matrices_arrived[0], count * PANEL_BYTES)
                copy_bulk(matrices[0, 0, 0], panels[first_panel, 0, 0], count * PANEL_BYTES, matrices_arrived[0])
            strips.stage_affine(affine, norm_weight, norm_bias)
            if recomputes:
                strips.stage_affine(x_affine, x_weight, x_bias)
            T.sync_threads()
            T.mbarrier_wait_parity(matrices_arrived[0], 0)

            for turn in T.serial(turns):
                tile = walk.tile(turn)
                if recomputes:
                    _read_rows(values, beside)
                    _normalise(values, x_affine, EPS)
                    _pack_operand(operand, values)
                    _start_products(sums, operand, matrices, 0)
                T.mbarrier_wait_parity(arrived[group], turn % 2)
                strips.read_channels(values, product_tiles)
                _normalise(values, affine, eps)
                if not recomputes:
                    _apply_stored_gate(values, beside)
                T.sync_threads(1 + group, GROUP)
                if turn + 1 < turns:
                    fetch(products, gate, x, product_tiles, beside, arrived, walk.tile(turn + 1), n)
                if recomputes:
                    finish_products(sums)
                    for i in T.unroll(SUMS):
                        values[i // 2 % 2, i // 4, i % 2] += values[i // 2 % 2, i // 4, i % 2] * tanh(sums[i])

                _pack_operand(operand, values)
                strip = locate_strip(tile, n)
                for part in T.serial(dim // PANEL_COLUMNS):
                    _start_products(sums, operand, matrices, gate_panels + 2 * part)
                    finish_products(sums)
                    _store(out, strip, part * PANEL_COLUMNS, sums)

    return trimul_output


@T.macro
def _fetch_rows(tiles: Any, x: Any, strip: Strip) -> None:
    group, warp, lane = thread_place()
    for pair in T.unroll(STRIP // 2):
        row, vector = 2 * pair + lane // 16, lane % 16
        to = group, warp * STRIP + row, layout.swizzled(row, vector), 0
        copy_vector_async(tiles[to], x[strip.source(row), vector * VECTOR])
    T.ptx_commit_group()


@T.macro
def _read_rows(values: Any, tiles: Any) -> None:
    words = T.alloc_local((WORDS,), "uint32")
    T.ptx_wait_group(0)
    T.sync_warp()
    for step in T.unroll(HIDDEN_STEPS):
        strips.load_step(words[0], tiles, step)
        strips.unpack_step(values, words, step, "bfloat16")


@T.macro
def _normalise(values: Any, affine: Any, eps: Any) -> None:
    rstd = T.alloc_local((2,), "float32")
    four = T.alloc_local((4,), "float32")
    strips.standardise(values, rstd, QUAD, eps)
    for j in T.unroll(HIDDEN // 8):
        strips.read_affine(four, affine, j)
        for i in T.unroll(4):
            values[i // 2, j, i % 2] = values[i // 2, j, i % 2] * four[i % 2] + four[2 + i % 2]


@T.macro
def _apply_stored_gate(values: Any, gate_tiles: Any) -> None:
    words = T.alloc_local((WORDS,), "uint32")
    for step in T.unroll(HIDDEN_STEPS):
        for w in T.vectorized(WORDS):
            words[w] = gate_tiles[thread_place()[0], step, T.get_thread_binding() % GROUP, w]
        for i in T.unroll(2 * WORDS):
            values[i // 2 % 2, 2 * step + i // 4, i % 2] *= unpack_fp16(words[i // 2], i % 2)


@T.macro
def _pack_operand(operand: Any, values: Any) -> None:
    for j in T.unroll(HIDDEN // 8):
        for h in T.unroll(2):
            operand[j // 2, j % 2 * 2 + h] = pack(values[h, j, 0], values[h, j, 1], "float16")
    T.warpgroup_fence_operand(operand, num_regs=HIDDEN_STEPS * WORDS)


@T.macro
def _start_products(sums: Any, operand: Any, matrices: Any, first_panel: Any) -> None:
    for panel in T.unroll(HIDDEN // PANEL_DEPTH):
        start_product(sums, operand, panel * STEPS_PER_PANEL, matrices, first_panel + panel, panel > 0)


@T.macro
def _store(out: Any, strip: Strip, first_column: Any, sums: Any) -> None:
    """The matrix's columns are permuted by `memory_column`, so a lane's pairs of a row are neighbours."""
    pairs = 2 if out.dtype == "float32" else 4
    words = T.alloc_local((WORDS,), "uint32")
    for h in T.unroll(2):
        if own_row(h) < strip.valid:
            for v in T.unroll(PANEL_COLUMNS // (8 * pairs)):
                for j in T.unroll(pairs):
                    at = 4 * (v * pairs + j) + 2 * h
                    if out.dtype == "float32":
                        for e in T.unroll(2):
                            words[2 * j + e] = T.reinterpret(sums[at + e], "uint32")
                    else:
                        words[j] = pack(sums[at], sums[at + 1], "bfloat16")
                column = first_column + (v * QUAD + thread_place()[2] % QUAD) * 2 * pairs
                store_vector(out[strip.first + own_row(h), column], words[0])
