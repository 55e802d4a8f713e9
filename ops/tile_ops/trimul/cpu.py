"""The triangle update's two passes on a CPU, in fp32 throughout. The sides lie by channel, and all else by row."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tile_ops.checks import addressable
from tile_ops.runtime.operator import DeviceKernels
from tile_ops.trimul import triangles
from tile_ops.trimul.arguments import DTYPES, Problem, Weights, dense_weights
from tile_ops_kernels.trimul_sizes import HIDDEN


def new_saved(problem: Problem, x: Tensor) -> list[Tensor]:
    """The sides' projections and their gates, the sides, the products and the output gate before its sigmoid."""
    shapes = (2, 2 * HIDDEN, problem.rows), (2 * HIDDEN, problem.rows), *[(problem.rows, HIDDEN)] * 2
    return [x.new_empty(shape, dtype=torch.float32) for shape in shapes]


def forward(
    kernels: DeviceKernels, problem: Problem, x: Tensor, mask: Tensor, given: Sequence[Tensor], save: bool
) -> list[Tensor]:
    weights = dense_weights(problem, given)
    projected, sides, products, out_gate = saved = new_saved(problem, x)
    y = _norm(kernels, addressable(x), *weights.norm)
    torch.mm(torch.cat(weights.projections[:-1]), y.T, out=projected.flatten(0, 1))
    torch.mm(y, weights.out_gate.T, out=out_gate)
    kernels.specialize("gate").launch(*projected, mask.view(-1), sides)
    by_channel = torch.empty_like(sides[:HIDDEN])
    triangles.multiply(by_channel, sides, problem.n, problem.incoming)
    products.copy_(by_channel.T)
    _, gated = _gated_norm(kernels, products, out_gate, weights)
    out = y.new_empty(problem.shape)
    torch.mm(gated, weights.to_out.T, out=out.view_as(y))
    return [out.to(x.dtype), *(saved if save else ())]


def backward(
    kernels: DeviceKernels,
    problem: Problem,
    grad_out: Tensor,
    saved: list[Tensor],
    x: Tensor,
    mask: Tensor,
    weights: Weights,
) -> tuple[Tensor, Weights]:
    projected, sides, products, out_gate = saved
    x, grad_out = addressable(x), grad_out.float()
    normal, gated = _gated_norm(kernels, products, out_gate, weights)
    grad_normal, grad_out_gate = _gate_backward(
        kernels, grad_out @ weights.to_out, normal, out_gate, mask.new_ones(HIDDEN)
    )
    grad_products, *grad_out_norm = _norm_backward(kernels, grad_normal, products, weights.out_norm_weight)
    grad_sides = triangles.multiply_backward(grad_products.T.contiguous(), sides, problem.n, problem.incoming)
    grad_projected = _gate_backward(kernels, grad_sides, projected[0], projected[1], mask.view(-1)).flatten(0, 1)
    grad_y = (grad_projected.T @ torch.cat(weights.projections[:-1])).addmm_(grad_out_gate, weights.out_gate)
    grad_x, *grad_norm = _norm_backward(kernels, grad_y, x, weights.norm_weight)
    y = _norm(kernels, x, *weights.norm)
    grad_projections = [grad @ y for grad in (*grad_projected.view(4, HIDDEN, -1), grad_out_gate.T)]
    return grad_x.view(problem.shape), Weights._make(
        (*grad_norm, *grad_projections, *grad_out_norm, grad_out.T @ gated)
    )


def _norm(kernels: DeviceKernels, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = weight.new_empty(x.shape)
    kernels.specialize("norm", x.shape[1], DTYPES[x.dtype]).launch(x, weight, bias, y)
    return y


def _gated_norm(kernels: DeviceKernels, products: Tensor, out_gate: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
    normal, gated = _norm(kernels, products, *weights.out_norm), torch.empty_like(products)
    kernels.specialize("gate").launch(normal, out_gate, normal.new_ones(HIDDEN), gated)
    return normal, gated


def _norm_backward(kernels: DeviceKernels, grad_y: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    grad_x, terms = torch.empty_like(x), torch.empty_like(grad_y)
    kernels.specialize("norm_bwd", x.shape[1], DTYPES[x.dtype]).launch(grad_y, x, weight, grad_x, terms)
    return grad_x, terms.sum(0), grad_y.sum(0)


def _gate_backward(kernels: DeviceKernels, grad: Tensor, values: Tensor, gates: Tensor, mask: Tensor) -> Tensor:
    """The gradients of the values and of the gates, stacked."""
    grads = grad.new_empty((2, *grad.shape))
    kernels.specialize("gate_bwd").launch(grad, values, gates, mask, *grads)
    return grads
