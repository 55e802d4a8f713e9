"""Turns the sides' gradients into those of their projections and gates, which it computes again from `x`."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul import gradients, passes
from tile_ops_kernels.cuda.trimul.intrinsics import PRELUDE
from tile_ops_kernels.cuda.trimul.layout import GATED_PASSES, GROUP, SUMS, locate_strip, panels_shape, thread_place
from tile_ops_kernels.cuda.trimul.rows import read_mask
from tile_ops_kernels.cuda.trimul.strips import OPERAND
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.trimul_sizes import HIDDEN, PROJECTED


def trimul_project_bwd(dim: int, dtype: str, *, cores: int, strided: bool = False) -> Any:
    rows = T.dynamic("rows", "int64")
    positions = T.dynamic("positions", "int64")
    plan = passes.Plan(dim, GATED_PASSES, cores)

    @T.prim_func
    def trimul_project_bwd(
        grad_sides: T.Tensor((2 * HIDDEN, positions), "bfloat16"),
        x: input_rows("x", (rows, dim), dtype, strided),
        mask: T.Tensor((rows,), "float32"),
        norm_weight: T.Tensor((dim,), "float32"),
        norm_bias: T.Tensor((dim,), "float32"),
        panels: T.Tensor(panels_shape(dim), "bfloat16"),
        grad_projected: T.Tensor((rows, PROJECTED), "bfloat16"),
        n: T.int32,
    ) -> None:
        with T.Kernel(cores, threads=plan.threads, prelude=PRELUDE):
            shared = passes.allocate(plan, "bfloat16", "bfloat16")
            arrived = T.alloc_barrier([1] * (2 * plan.groups))
            turns = plan.turns(positions)
            if T.get_thread_binding() >= plan.groups * GROUP:
                passes.feed(plan, shared, turns, x, n, norm_weight, norm_bias, panels)
            else:
                passes.become_multiplier(plan)
                operand = T.alloc_local(plan.operand_shape, "uint32")
                sums = T.alloc_local((SUMS,), "float32")
                grads = T.alloc_local(OPERAND, "uint32")
                keep = T.alloc_local((2,), "float32")
                for index in T.serial(2):
                    gradients.fetch_side(grad_sides, shared.staged, arrived, plan, turns, index)
                for turn in T.serial(turns):
                    strip = locate_strip(plan.tile(turn), n)
                    read_mask(keep, mask, strip)
                    passes.take_tile(plan, shared, operand, turn)
                    for pass_ in T.unroll(GATED_PASSES, unroll_factor=1):
                        passes.multiply(plan, shared, sums, operand, turn, pass_)
                        gradients.through_side(grads, shared.staged, arrived, sums, keep, pass_)
                        gradients.store_side(grad_projected, strip, grads, pass_)
                        T.sync_threads(1 + thread_place()[0], GROUP)
                        following = turn * GATED_PASSES + pass_ + 2
                        gradients.fetch_side(grad_sides, shared.staged, arrived, plan, turns, following)

    return trimul_project_bwd
