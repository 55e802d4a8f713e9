"""The triangle update beside cuEquivariance's on a card, and beside its definition in eager PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

import tile_ops
from asv_bench.common import size_of
from asv_bench.reference.trimul import HIDDEN, eager_update, gradients, random_inputs
from asv_bench.trimul import CPU_SHAPES, SHAPES, flops
from benchmarks.peers.comparison import Calls, Comparison

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def comparisons(device: str) -> Iterator[Comparison]:
    for n, batch, dim in sorted(SHAPES if device == "cuda" else CPU_SHAPES):
        name = f"N {n}, B {batch}, dim {dim}"
        yield Comparison("trimul_outgoing, fp32", name, partial(beside_eager, n, batch, dim, device))
        # cuEquivariance's hidden width is its `dim`.
        if device == "cuda" and dim == HIDDEN:
            yield Comparison("trimul_outgoing, bf16", name, partial(beside_cuequivariance, n, batch, torch.bfloat16))
            for label, dtype in DTYPES.items():
                operator = f"trimul_outgoing, {label}, forward and backward"
                yield Comparison(operator, name, partial(beside_cuequivariance, n, batch, dtype, training=True))


def beside_eager(n: int, batch: int, dim: int, device: str) -> Calls:
    x, mask, weights = inputs = random_inputs(n, batch, dim, device)
    return Calls(
        partial(tile_ops.trimul_outgoing, *inputs),
        {"eager": partial(with_tf32, eager_update, *inputs)},
        size_of(x, mask, *weights.values(), x),
        flops(n, batch, dim),
    )


def beside_cuequivariance(n: int, batch: int, dtype: torch.dtype, *, training: bool = False) -> Calls:
    """It gets its mask and weights stacked and in the dtype of `x`, as it takes them; that is not counted."""
    x, mask, weights = ours = random_inputs(n, batch, HIDDEN, "cuda", dtype=dtype)
    names = {
        "norm_in_weight": ["norm.weight"],
        "norm_in_bias": ["norm.bias"],
        "p_in_weight": ["left_proj.weight", "right_proj.weight"],
        "g_in_weight": ["left_gate.weight", "right_gate.weight"],
        "norm_out_weight": ["to_out_norm.weight"],
        "norm_out_bias": ["to_out_norm.bias"],
        "p_out_weight": ["to_out.weight"],
        "g_out_weight": ["out_gate.weight"],
    }
    stacked = {name: torch.cat([weights[part] for part in parts]).to(dtype) for name, parts in names.items()}
    calls: list[partial[Any]] = [
        partial(tile_ops.trimul_outgoing, *ours),
        partial(cuequivariance, x, mask.to(dtype), stacked),
    ]
    moved, passes = size_of(x, mask, *weights.values(), x), 1
    if training:
        grad_out = torch.randn_like(x)
        calls = [partial(gradients, call.func, grad_out, *call.args) for call in calls]
        moved, passes = 2 * moved + size_of(x, *weights.values()), 3
    peer = calls[1] if dtype is torch.bfloat16 else partial(with_tf32, calls[1])
    return Calls(calls[0], {"cuEquivariance": peer}, moved, passes * flops(n, batch, HIDDEN))


def cuequivariance(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """The same work, except that it gates after the last projection."""
    out: Tensor = import_module("cuequivariance_ops_torch").triangle_multiplicative_update(
        x, "outgoing", mask, **weights
    )
    return out


def with_tf32(function: Callable[..., object], *arguments: object) -> object:
    usual = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        return function(*arguments)
    finally:
        torch.set_float32_matmul_precision(usual)
