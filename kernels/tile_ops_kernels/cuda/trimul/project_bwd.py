"""Turns the sides' gradients into those of their projections and gates, which it computes again from `x`."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul import passes
from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE, load_transposed, pack, tanh
from tile_ops_kernels.cuda.trimul.layout import (
    GATED_CHANNELS,
    GATED_PASSES,
    GROUP,
    SUMS,
    Strip,
    locate_strip,
    panels_shape,
    thread_place,
    transposed_place,
)
from tile_ops_kernels.cuda.trimul.strips import fetch_channels, store_rows
from tile_ops_kernels.cuda.vectors import WORDS, unpack
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.trimul_sizes import HIDDEN, PROJECTED


def trimul_project_bwd(dim: int, dtype: str, *, cores: int, strided: bool = False) -> Any:
    rows = T.dynamic("rows", "int64")
    positions = T.dynamic("positions", "int64")
    plan = passes.Plan(dim, GATED_PASSES, cores)

    @T.macro
    def fetch(grad_sides: Any, staged: Any, arrived: Any, turns: Any, index: Any) -> None:
        """Start bringing the gradient for the multiplier's pass number `index`, counted through all its turns."""
        group = thread_place()[0]
        buffer = group * 2 + index % 2
        if index < turns * GATED_PASSES:
            tile = plan.tile(index // GATED_PASSES)
            fetch_channels(staged, arrived, buffer, grad_sides, index % GATED_PASSES * GATED_CHANNELS, tile)
            if T.get_thread_binding() % GROUP == 0:
                T.mbarrier_arrive(arrived[buffer])

    @T.prim_func
    def trimul_project_bwd(
        grad_sides: T.Tensor((2 * HIDDEN, positions), "bfloat16"),
        x: input_rows("x", (rows, dim), dtype, strided),
        mask: T.Tensor((rows,), "float32"),
        norm_weight: T.Tensor((dim,), "float32"),
        norm_bias: T.Tensor((dim,), "float32"),
        panels: T.Tensor(panels_shape(dim), "float16"),
        grad_projected: T.Tensor((rows, PROJECTED), "bfloat16"),
        n: T.int32,
    ) -> None:
        with T.Kernel(cores, threads=plan.threads, prelude=PRELUDE):
            shared = passes.allocate(plan, "bfloat16")
            arrived = T.alloc_barrier([1] * (2 * plan.groups))
            turns = plan.turns(positions)
            group = thread_place()[0]
            if T.get_thread_binding() >= plan.groups * GROUP:
                passes.feed(plan, shared, turns, x, n, norm_weight, norm_bias, panels)
            else:
                passes.become_multiplier(plan)
                operand = T.alloc_local(plan.operand_shape, "uint32")
                sums = T.alloc_local((SUMS,), "float32")
                keep = T.alloc_local((2,), "float32")
                for index in T.serial(2):
                    fetch(grad_sides, shared.staged, arrived, turns, index)
                for turn in T.serial(turns):
                    strip = locate_strip(plan.tile(turn), n)
                    passes.take_tile(plan, shared, operand, keep, mask, strip, turn)
                    for pass_ in T.unroll(GATED_PASSES, unroll_factor=1):
                        buffer = group * 2 + pass_ % 2
                        passes.multiply(plan, shared, sums, operand, turn, pass_)
                        T.mbarrier_wait_parity(arrived[buffer], pass_ // 2)
                        _store_gradients(grad_projected, shared.staged, buffer, sums, keep, strip, pass_)
                        T.sync_threads(1 + group, GROUP)
                        fetch(grad_sides, shared.staged, arrived, turns, turn * GATED_PASSES + pass_ + 2)

    return trimul_project_bwd


@T.macro
def _store_gradients(
    grad_projected: Any, staged: Any, buffer: Any, sums: Any, keep: Any, strip: Strip, pass_: Any
) -> None:
    """The sums are half of `p` and half of `g`. With `s = tanh(g / 2)`, the sigmoid is `(1 + s) / 2`."""
    words = T.alloc_local((WORDS,), "uint32")
    grad_p = T.alloc_local((2,), "float32")
    grad_g = T.alloc_local((2,), "float32")
    projection_pairs = T.alloc_local((2, WORDS), "uint32")
    gate_pairs = T.alloc_local((2, WORDS), "uint32")
    for part in T.unroll(GATED_CHANNELS // 32):
        for step in T.unroll(2):
            load_transposed(words[0], staged[(buffer, *transposed_place(2 * part + step))])
            for w in T.unroll(WORDS):
                for e in T.unroll(2):
                    at = 16 * part + 8 * step + 2 * w + e
                    s = tanh(sums[SUMS // 2 + at])
                    grad_p[e] = unpack(words[w], e) * (0.5 * keep[w % 2]) * (1 + s)
                    grad_g[e] = grad_p[e] * sums[at] * (1 - s)
                projection_pairs[w % 2, 2 * step + w // 2] = pack(grad_p[0], grad_p[1], "bfloat16")
                gate_pairs[w % 2, 2 * step + w // 2] = pack(grad_g[0], grad_g[1], "bfloat16")
        column = pass_ * GATED_CHANNELS + 32 * part
        store_rows(grad_projected, strip, column, projection_pairs)
        store_rows(grad_projected, strip, 2 * HIDDEN + column, gate_pairs)
