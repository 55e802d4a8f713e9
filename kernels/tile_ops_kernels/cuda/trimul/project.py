"""The forward's first half: normalises `x`, and yields the gated, masked sides and, if asked, the output gate."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul import passes
from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE, pack, store_transposed, tanh
from tile_ops_kernels.cuda.trimul.layout import (
    GATED_CHANNELS,
    GATED_PASSES,
    GROUP,
    HIDDEN_STEPS,
    PASSES,
    STEP,
    SUMS,
    TILE,
    gate_shape,
    locate_strip,
    panels_shape,
    side_dtype,
    thread_place,
    transposed_place,
)
from tile_ops_kernels.cuda.vectors import WORDS, store_vector
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.trimul_sizes import HIDDEN


def trimul_project(dim: int, dtype: str, with_gate: bool, *, cores: int, strided: bool = False) -> Any:
    rows = T.dynamic("rows", "int64")
    positions = T.dynamic("positions", "int64")
    tiles = T.dynamic("tiles", "int64")
    plan = passes.Plan(dim, PASSES if with_gate else GATED_PASSES, cores)

    @T.prim_func
    def trimul_project(
        x: input_rows("x", (rows, dim), dtype, strided),
        mask: T.Tensor((rows,), "float32"),
        norm_weight: T.Tensor((dim,), "float32"),
        norm_bias: T.Tensor((dim,), "float32"),
        panels: T.Tensor(panels_shape(dim), "float16"),
        sides: T.Tensor((2 * HIDDEN, positions), side_dtype(dtype)),
        gate: T.Tensor(gate_shape(tiles), "float16"),
        n: T.int32,
    ) -> None:
        with T.Kernel(cores, threads=plan.threads, prelude=PRELUDE):
            shared = passes.allocate(plan, side_dtype(dtype))
            turns = plan.turns(positions)
            if T.get_thread_binding() >= plan.groups * GROUP:
                passes.feed(plan, shared, turns, x, n, norm_weight, norm_bias, panels)
            else:
                passes.become_multiplier(plan)
                operand = T.alloc_local(plan.operand_shape, "uint32")
                sums = T.alloc_local((SUMS,), "float32")
                keep = T.alloc_local((2,), "float32")
                for turn in T.serial(turns):
                    tile = plan.tile(turn)
                    passes.take_tile(plan, shared, operand, keep, mask, locate_strip(tile, n), turn)
                    for pass_ in T.serial(GATED_PASSES):
                        passes.multiply(plan, shared, sums, operand, turn, pass_)
                        _store_side(sides, shared.staged, sums, keep, tile, pass_)
                    if with_gate:
                        passes.multiply(plan, shared, sums, operand, turn, GATED_PASSES)
                        _store_gate(gate, sums, tile)
                T.tma_store_wait(0)

    return trimul_project


@T.macro
def _store_side(sides: Any, staged: Any, sums: Any, keep: Any, tile: Any, pass_: Any) -> None:
    """Gate and mask a pass's channels, and transpose them through one of the warp group's two `staged` buffers."""
    pair = T.alloc_local((2,), "float32")
    words = T.alloc_local((WORDS,), "uint32")
    group = thread_place()[0]
    buffer = group * 2 + pass_ % 2
    for step in T.unroll(GATED_CHANNELS // STEP):
        for w in T.unroll(WORDS):
            for e in T.unroll(2):
                pair[e] = sums[8 * step + 2 * w + e] * keep[w % 2]
                pair[e] += pair[e] * tanh(sums[SUMS // 2 + 8 * step + 2 * w + e])
            words[w] = pack(pair[0], pair[1], str(sides.dtype))
        store_transposed(staged[(buffer, *transposed_place(step))], words[0])
    T.fence_proxy_async()
    # The other buffer is free once the last pass's store has read it.
    T.tma_store_wait(0)
    T.sync_threads(1 + group, GROUP)
    T.tma_copy(
        staged[buffer, :, :],
        sides[pass_ * GATED_CHANNELS : (pass_ + 1) * GATED_CHANNELS, tile * TILE : (tile + 1) * TILE],
        leader_scope_threads=GROUP,
    )


@T.macro
def _store_gate(gate: Any, sums: Any, tile: Any) -> None:
    """This is twice the sigmoid, which the halved output matrix makes up for."""
    words = T.alloc_local((WORDS,), "uint32")
    for step in T.unroll(HIDDEN_STEPS):
        for w in T.unroll(WORDS):
            words[w] = pack(1 + tanh(sums[8 * step + 2 * w]), 1 + tanh(sums[8 * step + 2 * w + 1]), "float16")
        store_vector(gate[T.int64(tile), step, T.get_thread_binding() % GROUP, 0], words[0])
