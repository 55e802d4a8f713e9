"""The triangle update's two passes on a Hopper card."""

import functools

import torch
from torch import Tensor

from tile_ops.checks import addressable
from tile_ops.runtime.operator import DeviceKernels
from tile_ops.trimul import triangles
from tile_ops.trimul.arguments import Problem, Weights
from tile_ops_kernels.cuda.trimul import layout
from tile_ops_kernels.cuda.trimul.norm_bwd import BLOCKS_PER_CORE
from tile_ops_kernels.trimul_sizes import EPS, HIDDEN, PROJECTED

# The kernels use `wgmma`, which only Hopper has.
GENERATION = 9


def new_saved(problem: Problem, with_gate: bool = True) -> list[Tensor]:
    """The matrices' panels, the sides, the products and the output gate."""
    device, positions = problem.device, problem.batch * _padded(problem) ** 2
    side_dtype = getattr(torch, layout.side_dtype(problem.dtype))
    saved = [
        torch.empty(layout.panels_shape(problem.dim), dtype=torch.float16, device=device),
        torch.empty((2 * HIDDEN, positions), dtype=side_dtype, device=device),
        torch.empty((HIDDEN, positions), dtype=side_dtype, device=device),
    ]
    if with_gate:
        saved.append(torch.empty(layout.gate_shape(positions // layout.TILE), dtype=torch.float16, device=device))
    return saved


def forward(
    kernels: DeviceKernels, problem: Problem, x: Tensor, mask: Tensor, weights: Weights, save: bool
) -> list[Tensor]:
    _check_generation(problem.device)
    n, dim, dtype = problem.n, problem.dim, problem.dtype
    with_gate = save or not layout.recomputes_gate(dim, dtype)
    saved = new_saved(problem, with_gate)
    panels, sides, products = saved[:3]
    gate = saved[3] if with_gate else None
    readers, (x,) = kernels.reading(x)
    norm, out_norm = weights.norm, weights.out_norm
    kernels.specialize("pack", dim, dtype).launch(*weights.projections, weights.to_out, panels)
    readers.specialize("project", dim, dtype, with_gate).launch(x, mask, *norm, panels, sides, gate, n)
    scale = _scale(n)
    triangles.multiply(products, sides, _padded(problem), problem.incoming, scale)
    out = x.new_empty(problem.shape)
    readers.specialize("output", dim, dtype).launch(
        products, gate, x, *norm, *out_norm, panels, out.view(-1, dim), n, EPS * scale**2
    )
    return [out, *saved] if save else [out]


def backward(
    kernels: DeviceKernels,
    problem: Problem,
    grad_out: Tensor,
    saved: list[Tensor],
    x: Tensor,
    mask: Tensor,
    weights: Weights,
) -> tuple[Tensor, Weights]:
    """Each large tensor is dropped after its last use, which lowers the peak of memory."""
    n, dim, dtype, rows = problem.n, problem.dim, problem.dtype, problem.rows
    panels, sides, products, gate = saved
    readers, (x,) = kernels.reading(x)
    norm, out_norm = weights.norm, weights.out_norm
    scale = _scale(n)

    grad_out = addressable(grad_out.bfloat16())
    gated, grad_products = grad_out.new_empty((rows, HIDDEN)), grad_out.new_empty(products.shape)
    grad_projected = grad_out.new_empty((rows, PROJECTED))
    grad_out_norm = mask.new_empty((kernels.cores, 2, HIDDEN))
    kernels.specialize("output_bwd", dim, dtype).launch(
        *(grad_out, products, gate, *out_norm, weights.to_out),
        *(gated, grad_products, grad_projected, grad_out_norm, n, EPS * scale**2),
    )
    grad_to_out = torch.mm(grad_out.T, gated, out_dtype=torch.float32)
    del grad_out, gated

    grad_sides = triangles.multiply_backward(grad_products, sides.bfloat16(), _padded(problem), problem.incoming, scale)
    readers.specialize("project_bwd", dim, dtype).launch(grad_sides, x, mask, *norm, panels, grad_projected, n)
    del grad_products, grad_sides

    grad_y = grad_projected @ torch.cat(weights.projections).bfloat16()
    y, grad_x = torch.empty_like(grad_y), x.new_empty(problem.shape)
    grad_norm = mask.new_empty((BLOCKS_PER_CORE * kernels.cores, 2, dim))
    readers.specialize("norm_bwd", dim, dtype).launch(grad_y, x, *norm, y, grad_x.view(-1, dim), grad_norm)
    grad_projections = torch.mm(grad_projected.T, y, out_dtype=torch.float32)
    parts = (*grad_norm.sum(0), *grad_projections.view(-1, HIDDEN, dim), *grad_out_norm.sum(0))
    # An operator's results may not share memory.
    copies = [torch.empty_like(part) for part in parts]
    torch._foreach_copy_(copies, parts)
    return grad_x, Weights._make((*copies, grad_to_out))


def _padded(problem: Problem) -> int:
    return (problem.n + layout.STRIP - 1) // layout.STRIP * layout.STRIP


def _scale(n: int) -> float:
    """A sum of `n` terms would leave the range of fp16. The next norm undoes any scale, given a scaled epsilon."""
    return 2.0 ** -(n.bit_length() // 2)


@functools.cache
def _check_generation(device: torch.device) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    if major != GENERATION:
        raise NotImplementedError(
            f"trimul has kernels for compute capability {GENERATION}.x, but {device} has {major}.{minor}"
        )
