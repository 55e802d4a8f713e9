"""The triangle update's arguments: their checks, and the form in which each device's passes take them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tile_ops.checks import addressable, by_token, check_any_layout, check_is_tensor, kernel_dtype
from tile_ops_kernels.trimul_sizes import DIMS, HIDDEN

DTYPES = {torch.float32: "float32", torch.bfloat16: "bfloat16"}
PROJECTIONS = ("left_proj", "right_proj", "left_gate", "right_gate", "out_gate")


class Weights(NamedTuple):
    """The weights, or their gradients, in the order of `weight_shapes`."""

    norm_weight: Tensor
    norm_bias: Tensor
    left_proj: Tensor
    right_proj: Tensor
    left_gate: Tensor
    right_gate: Tensor
    out_gate: Tensor
    out_norm_weight: Tensor
    out_norm_bias: Tensor
    to_out: Tensor

    @property
    def projections(self) -> tuple[Tensor, ...]:
        return self[2:7]

    @property
    def norm(self) -> tuple[Tensor, Tensor]:
        return self[:2]

    @property
    def out_norm(self) -> tuple[Tensor, Tensor]:
        return self[7:9]


class Problem(NamedTuple):
    shape: tuple[int, ...]
    batch: int
    n: int
    dim: int
    rows: int
    dtype: str
    device: torch.device
    incoming: bool


def weight_shapes(dim: int) -> dict[str, tuple[int, ...]]:
    return {
        "norm.weight": (dim,),
        "norm.bias": (dim,),
        **{f"{name}.weight": (HIDDEN, dim) for name in PROJECTIONS},
        "to_out_norm.weight": (HIDDEN,),
        "to_out_norm.bias": (HIDDEN,),
        "to_out.weight": (dim, HIDDEN),
    }


LABELS = {name: f"weights[{name!r}]" for name in weight_shapes(0)}


def in_order(weights: Mapping[str, Tensor]) -> list[Tensor]:
    if not isinstance(weights, (dict, Mapping)):
        raise TypeError(f"weights must map names to tensors, got {type(weights).__name__}")
    tensors = [weights[name] for name in LABELS if name in weights and isinstance(weights[name], Tensor)]
    if len(tensors) == len(weights) == len(LABELS):
        return tensors
    if missing := [name for name in LABELS if name not in weights]:
        raise ValueError(f"weights lacks {', '.join(missing)}")
    for name, label in LABELS.items():
        check_is_tensor(label, weights[name])
    # A bias of a projection, say, would be left out of the result in silence.
    unknown = [repr(name) for name in weights if name not in LABELS]
    raise ValueError(f"weights has {', '.join(unknown)}, which this operator does not use")


def check_pairs(x: Tensor, mask: Tensor, incoming: bool) -> Problem:
    dtype = kernel_dtype("x", x, DTYPES)
    shape, device = tuple(x.shape), x.device
    if len(shape) < 3 or shape[-3] != shape[-2]:
        raise ValueError(f"x must have shape (..., N, N, dim), got {shape}")
    n, dim = shape[-2], int(shape[-1])
    if dim not in DIMS:
        raise ValueError(f"x must have a last axis of {', '.join(map(str, DIMS))}, got shape {shape}")
    check_any_layout("x", x, x.dtype, shape, device)
    check_any_layout("mask", mask, mask.dtype, shape[:-1], device)
    batch = math.prod(shape[:-3])
    return Problem(shape, batch, n, dim, batch * n * n, dtype, device, incoming)


def check_weights(problem: Problem, weights: Sequence[Tensor]) -> None:
    for (name, shape), weight in zip(weight_shapes(problem.dim).items(), weights, strict=True):
        check_any_layout(LABELS[name], weight, torch.float32, shape, problem.device)


def dense_weights(problem: Problem, weights: Sequence[Tensor]) -> Weights:
    check_weights(problem, weights)
    return Weights(*map(addressable, weights))


def by_position(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """`x` as rows, and a dense fp32 mask `(batch, N, N)`."""
    if mask.dtype is not torch.float32:
        mask = mask.real.float()
    return by_token(x, 1), addressable(by_token(mask, 2))
