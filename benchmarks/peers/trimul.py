"""The triangle update beside its definition in eager PyTorch, with TF32 for the products."""

from collections.abc import Iterator, Mapping
from functools import partial

import torch
from torch import Tensor

import tile_ops
from asv_bench.common import size_of
from asv_bench.reference.trimul import eager_update, random_inputs
from asv_bench.trimul import SHAPES, flops
from benchmarks.peers.comparison import Calls, Comparison


def comparisons(device: str) -> Iterator[Comparison]:
    if device == "cuda":
        for n, batch, dim in SHAPES:
            yield Comparison("trimul_outgoing", f"N {n}, B {batch}, dim {dim}", partial(update, n, batch, dim))


def update(n: int, batch: int, dim: int) -> Calls:
    x, mask, weights = random_inputs(n, batch, dim, "cuda")
    return Calls(
        partial(tile_ops.trimul_outgoing, x, mask, weights),
        {"eager TF32": partial(eager_with_tf32, x, mask, weights)},
        size_of(x, mask, *weights.values(), x),
        flops(n, batch, dim),
    )


def eager_with_tf32(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    usual = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        return eager_update(x, mask, weights)
    finally:
        torch.set_float32_matmul_precision(usual)
