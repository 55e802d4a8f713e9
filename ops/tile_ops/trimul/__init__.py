"""The triangle multiplicative update of AlphaFold's pair representation; see docs/operators/trimul.md."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from tile_ops.checks import addressable, by_token
from tile_ops.entry import Definition, Entry
from tile_ops.runtime.operator import DeviceKernels, Operator
from tile_ops.trimul import cpu, cuda
from tile_ops.trimul.arguments import (
    Weights,
    by_position,
    check_pairs,
    check_weights,
    dense_weights,
    in_order,
    weight_shapes,
)

__all__ = ["trimul_incoming", "trimul_outgoing", "weight_shapes"]

TRIMUL = Operator("trimul")
# Each launches its device's stages. Meta tensors stand for those of a CPU.
PASSES: dict[str, Any] = {"cpu": cpu, "cuda": cuda, "meta": cpu}


def trimul_outgoing(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Return the update of the pairs `x` by outgoing edges, differentiable once in `x` and the weights.

    `x` is fp32 or bf16 `(..., N, N, dim)`, like the result. `mask` is `(..., N, N)` and holds 0 or 1 in any dtype.
    `weights` maps the names of `tile_ops.nn.TriangleUpdate`'s ten parameters to fp32 tensors.
    """
    return _update(x, mask, False, weights)


def trimul_incoming(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Like `trimul_outgoing`, but by incoming edges: the sum runs over the first of the two axes of size `N`."""
    return _update(x, mask, True, weights)


def _update(x: Tensor, mask: Tensor, incoming: bool, weights: Mapping[str, Tensor]) -> Tensor:
    # Autocast leaves both of the operator's dtypes alone: a cast would move as many bytes as it saves.
    if getattr(x, "dtype", None) is torch.float16 and not x.is_meta and torch.is_autocast_enabled(x.device.type):
        x = x.float()
    return _ENTRY.call(x, mask, incoming, *in_order(weights))[0]


def _forward(x: Tensor, mask: Tensor, incoming: bool, *rest: Any) -> list[Tensor]:
    problem = check_pairs(x, mask, incoming)
    kernels, passes = _on(problem.device)
    if not problem.rows:
        return _shapes(x, mask, incoming, *rest)
    results: list[Tensor] = passes.forward(kernels, problem, *by_position(x, mask), rest[:-1], rest[-1])
    return results


def _backward(
    grads: list[Tensor], saved: list[Tensor], x: Tensor, mask: Tensor, incoming: bool, *weights: Tensor
) -> list[Tensor]:
    problem = check_pairs(x, mask, incoming)
    kernels, passes = _on(problem.device)
    if not problem.rows:
        return [tensor.new_zeros(tensor.shape) for tensor in (x, *weights)]
    grad_out, saved = by_token(grads[0], 1), [addressable(tensor) for tensor in saved]
    inputs = *by_position(x, mask), dense_weights(problem, weights)
    grad_x, grad_weights = passes.backward(kernels, problem, grad_out, saved, *inputs)
    return [grad_x, *grad_weights]


def _shapes(x: Tensor, mask: Tensor, incoming: bool, *rest: Any) -> list[Tensor]:
    *weights, save = rest
    problem = check_pairs(x, mask, incoming)
    check_weights(problem, weights)
    if problem.device.type not in PASSES:
        TRIMUL.check_device(problem.device)
    return [x.new_empty(problem.shape), *(PASSES[problem.device.type].new_saved(problem, x) if save else ())]


@functools.cache
def _on(device: torch.device) -> tuple[DeviceKernels, Any]:
    kernels = TRIMUL.on(device)
    if device.type == "cuda":
        cuda.check_generation(device)
    return kernels, PASSES[device.type]


_ENTRY = Entry(
    Definition(
        name="trimul",
        arguments=", ".join(["Tensor x, Tensor mask, bool incoming", *(f"Tensor {name}" for name in Weights._fields)]),
        forward=_forward,
        shapes=_shapes,
        backward=_backward,
        no_gradient=("mask",),
        autocast=dict.fromkeys(Weights._fields, torch.float32),
        batched=("x", "mask"),
        shared=Weights._fields,
    )
)
