"""The triangle multiplicative update with outgoing edges, from AlphaFold's pair representation."""

from collections.abc import Mapping

import torch
from torch import Tensor

from tile_ops.checks import check_is_tensor, check_tensor
from tile_ops.runtime.operator import Operator
from tile_ops_kernels.cuda import trimul_layout as layout
from tile_ops_kernels.cuda.trimul_layout import DIMS, EPS, HIDDEN

PACK = Operator("trimul_pack")
PROJECT = Operator("trimul_project")
OUTPUT = Operator("trimul_output")

MATRICES = ("left_proj", "left_gate", "right_proj", "right_gate", "out_gate", "to_out")
# The kernels use `wgmma`, which only Hopper has.
GENERATION = 9


def trimul_outgoing(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Return the fp32 update of the fp32 `(B, N, N, dim)` pairs `x`. Forward only; see docs/operators/trimul.md.

    `mask` is `(B, N, N)` and holds 0 or 1 in any dtype. `weights` is the `state_dict` of the `torch.nn` module.
    """
    _check_arguments(x, mask, weights)
    batch, n, _, dim = x.shape
    out = torch.empty_like(x)
    if not out.numel():
        return out

    padded = -(-n // layout.STRIP) * layout.STRIP
    positions = batch * padded * padded
    panels = x.new_empty(layout.panels_shape(dim), dtype=torch.float16)
    sides = x.new_empty((2 * HIDDEN, positions), dtype=torch.float16)
    gate = x.new_empty(layout.gate_shape(positions // layout.TILE), dtype=torch.uint32)
    PACK.on(x.device).specialize(dim).launch(*(weights[f"{name}.weight"] for name in MATRICES), panels)
    PROJECT.on(x.device).specialize(dim).launch(
        x.view(-1, dim),
        mask.real.float().contiguous().view(-1),
        weights["norm.weight"],
        weights["norm.bias"],
        panels,
        sides,
        gate,
        n,
    )

    # A sum of n terms would leave the range of fp16. The norm that follows undoes any scale, given a scaled epsilon.
    scale = 2.0 ** -(n.bit_length() // 2)
    left, right = sides.view(2, HIDDEN * batch, padded, padded)
    products = torch.empty_like(left).baddbmm_(left, right.mT, beta=0, alpha=scale)
    OUTPUT.on(x.device).specialize(dim).launch(
        products.view(HIDDEN, positions),
        gate,
        weights["to_out_norm.weight"],
        weights["to_out_norm.bias"],
        panels,
        out.view(-1, dim),
        n,
        EPS * scale**2,
    )
    return out


def weight_shapes(dim: int) -> dict[str, tuple[int, ...]]:
    return {
        "norm.weight": (dim,),
        "norm.bias": (dim,),
        **{f"{name}.weight": (HIDDEN, dim) for name in MATRICES[:-1]},
        "to_out_norm.weight": (HIDDEN,),
        "to_out_norm.bias": (HIDDEN,),
        "to_out.weight": (dim, HIDDEN),
    }


def _check_arguments(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> None:
    check_is_tensor("x", x)
    if x.dim() != 4 or x.shape[1] != x.shape[2]:
        raise ValueError(f"x must have shape (B, N, N, dim), got {tuple(x.shape)}")
    device, dim = x.device, x.shape[3]
    if dim not in DIMS:
        raise ValueError(f"x must have a last axis of {', '.join(map(str, DIMS))}, got shape {tuple(x.shape)}")
    check_tensor("x", x, torch.float32, tuple(x.shape), device)
    check_is_tensor("mask", mask)
    check_tensor("mask", mask, mask.dtype, tuple(x.shape[:3]), device)

    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must map names to tensors, got {type(weights).__name__}")
    shapes = weight_shapes(dim)
    if missing := [name for name in shapes if name not in weights]:
        raise ValueError(f"weights lacks {', '.join(missing)}")
    # A bias of a projection, say, would be left out of the result in silence.
    if unknown := [repr(name) for name in weights if name not in shapes]:
        raise ValueError(f"weights has {', '.join(unknown)}, which this operator does not use")
    for name, shape in shapes.items():
        check_tensor(f"weights[{name!r}]", weights[name], torch.float32, shape, device)

    if device.type != "cuda":
        raise NotImplementedError(f"trimul_outgoing has no kernel for {device.type} tensors; it has kernels for cuda")
    major, minor = torch.cuda.get_device_capability(device)
    if major != GENERATION:
        raise NotImplementedError(
            f"trimul_outgoing has kernels for compute capability {GENERATION}.x, but {device} has {major}.{minor}"
        )
