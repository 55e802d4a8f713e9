"""The triangle update's two passes on a Hopper card."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from tile_ops.checks import addressable, by_token
from tile_ops.runtime.operator import DeviceKernels
from tile_ops.trimul import triangles
from tile_ops.trimul.arguments import DTYPES, Problem, Weights, dense_weights
from tile_ops_kernels.cuda.trimul import input_bwd, layout, norm_bwd
from tile_ops_kernels.trimul_sizes import EPS, HIDDEN, PROJECTED

# The kernels use `wgmma`, which only Hopper has.
GENERATION = 9
SIDE_DTYPES = {name: getattr(torch, layout.side_dtype(name)) for name in DTYPES.values()}


def new_saved(problem: Problem, x: Tensor, with_gate: bool = True) -> list[Tensor]:
    """The two sides and the products, one below another, and the output gate."""
    positions = problem.batch * layout.padded(problem.n) ** 2
    saved = [x.new_empty(3 * HIDDEN, positions, dtype=SIDE_DTYPES[problem.dtype])]
    if with_gate:
        saved.append(x.new_empty(*layout.gate_shape(positions // layout.TILE), dtype=torch.float16))
    return saved


def forward(
    kernels: DeviceKernels, problem: Problem, x: Tensor, mask: Tensor, given: Sequence[Tensor], save: bool
) -> list[Tensor]:
    panels_shape, recomputes = _layout(problem.dim, problem.dtype)
    with_gate = save or not recomputes
    saved = new_saved(problem, x, with_gate)
    panels, out = x.new_empty(*panels_shape, dtype=torch.float16), x.new_empty(*problem.shape)
    kernels, (x,) = kernels.reading(x)
    program = kernels.specialize("forward", problem.dim, problem.dtype, with_gate)
    gate, scale = saved[1] if with_gate else None, layout.product_scale(problem.n)
    rest = panels, saved[0], gate, by_token(out, 3), scale, int(problem.incoming)
    try:
        # The program checks its tensors before it launches anything, and far faster than Python could.
        program.launch(x, mask, *given, *rest)
    except (BufferError, RuntimeError):
        # A view is copied, and a mistake is named.
        program.launch(x, mask, *dense_weights(problem, given), *rest)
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
    channels, gate = saved
    new = functools.partial(x.new_empty, dtype=torch.bfloat16)
    n, dim, scale = problem.n, problem.dim, layout.product_scale(problem.n)
    grad_out = addressable(grad_out.bfloat16())
    panels, gated = new(layout.panels_shape(dim)), new(problem.rows, HIDDEN)
    grad_products, grad_projected = new(HIDDEN, channels.shape[1]), new(problem.rows, PROJECTED)
    grad_out_norm = mask.new_empty(kernels.cores, 2, HIDDEN)
    kernels.specialize("output_bwd", dim, problem.dtype).launch(
        *(grad_out, channels, gate, *weights.projections, *weights.out_norm, weights.to_out),
        *(panels, gated, grad_products, grad_projected, grad_out_norm, n, EPS * scale**2),
    )
    grad_to_out = torch.mm(grad_out.T, gated, out_dtype=torch.float32)
    # Dropping each large tensor after its last use lowers the peak of memory.
    del grad_out, gated
    sides = _in_bf16(kernels, channels[: 2 * HIDDEN])
    grad_sides = triangles.multiply_backward(grad_products, sides, layout.padded(n), problem.incoming, scale)
    del grad_products, sides
    y, grad_x, grad_norm = _to_input(kernels, problem, grad_sides, x, mask, weights, panels, grad_projected)
    grad_projections = torch.mm(grad_projected.T, y, out_dtype=torch.float32)

    parts = (*grad_norm.sum(0), *grad_projections.view(-1, HIDDEN, dim), *grad_out_norm.sum(0))
    # An operator's results may not share memory.
    copies = [torch.empty_like(part) for part in parts]
    torch._foreach_copy_(copies, parts)
    return grad_x, Weights._make((*copies, grad_to_out))


def _to_input(
    kernels: DeviceKernels,
    problem: Problem,
    grad_sides: Tensor,
    x: Tensor,
    mask: Tensor,
    weights: Weights,
    panels: Tensor,
    grad_projected: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Complete `grad_projected`. Return `y`, the gradient of `x`, and partial sums of those of the norm's weights."""
    kernels, (x,) = kernels.reading(x)
    dim, dtype = problem.dim, problem.dtype
    y, grad_x = panels.new_empty(x.shape), x.new_empty(problem.shape)
    inputs, results = (grad_sides, x, mask.view(-1), *weights.norm, panels, grad_projected), (y, grad_x.view_as(y))
    if dim == input_bwd.DIM:
        grad_norm = mask.new_empty(kernels.cores, 2, dim)
        kernels.specialize("input_bwd", dtype).launch(*inputs, *results, grad_norm, problem.n)
    else:
        grad_norm = mask.new_empty(norm_bwd.BLOCKS_PER_CORE * kernels.cores, 2, dim)
        kernels.specialize("project_bwd", dim, dtype).launch(*inputs, problem.n)
        grad_y = grad_projected @ torch.cat(weights.projections).bfloat16()
        kernels.specialize("norm_bwd", dim, dtype).launch(grad_y, x, *weights.norm, *results, grad_norm)
    return y, grad_x, grad_norm


def _in_bf16(kernels: DeviceKernels, sides: Tensor) -> Tensor:
    if sides.dtype is torch.bfloat16:
        return sides
    result = torch.empty_like(sides, dtype=torch.bfloat16)
    kernels.specialize("recast").launch(sides.view(-1), result.view(-1))
    return result


@functools.cache
def _layout(dim: int, dtype: str) -> tuple[tuple[int, ...], bool]:
    return layout.panels_shape(dim), layout.recomputes_gate(dim, dtype)


def check_generation(device: torch.device) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    if major != GENERATION:
        raise NotImplementedError(
            f"trimul has kernels for compute capability {GENERATION}.x, but {device} has {major}.{minor}"
        )
