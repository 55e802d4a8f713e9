"""The mHC stream mix: each token's streams are multiplied by that token's small matrix."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tile_ops.checks import (
    Check,
    addressable,
    by_token,
    check_any_layout,
    check_is_tensor,
    check_tensor,
    dense_like,
    kernel_dtype,
)
from tile_ops.entry import Definition, Entry
from tile_ops.runtime.operator import Operator

STREAM_MIX_FWD = Operator("mhc_stream_mix_fwd")
STREAM_MIX_BWD = Operator("mhc_stream_mix_bwd")
MAX_STREAMS = 8
GRAD_DTYPES = {torch.bfloat16: "bfloat16", torch.float32: "float32"}


def mhc_stream_mix(x: Tensor, mix: Tensor) -> Tensor:
    """Return bf16 `mix @ x`, differentiable once in both: `x` is bf16 `(..., s, d)` and `mix` fp32 `(..., s, s)`."""
    return _ENTRY.call(x, mix)[0]


def mhc_stream_mix_fwd(x: Tensor, mix: Tensor) -> Tensor:
    """Return bf16 `mix @ x` for a bf16 `x` of `(..., s, d)` and an fp32 `mix` of `(..., s, s)`. Not differentiable."""
    check_is_tensor("x", x)
    device = x.device
    kernels = STREAM_MIX_FWD.on(device)
    shape = _check(check_tensor, device, x, mix)
    output = torch.empty_like(x)
    if 0 not in shape:
        tensors = (x, mix, output) if len(shape) == 3 else _by_token(shape, x, mix, output)
        kernels.specialize(shape[-2], shape[-1]).launch(*tensors)
    return output


def mhc_stream_mix_bwd(grad_out: Tensor, x: Tensor, mix: Tensor) -> tuple[Tensor, Tensor]:
    """Return `(grad_x, grad_mix)`, in bf16 and fp32, from a bf16 or fp32 gradient of the output."""
    grad_dtype = kernel_dtype("grad_out", grad_out, GRAD_DTYPES)
    check_is_tensor("x", x)
    device = grad_out.device
    kernels = STREAM_MIX_BWD.on(device)
    shape = _check(check_tensor, device, x, mix)
    check_tensor("grad_out", grad_out, grad_out.dtype, shape, device)
    if 0 in shape:
        return torch.empty_like(x), torch.zeros_like(mix)
    grads = torch.empty_like(x), torch.empty_like(mix)
    kernels.specialize(shape[-2], shape[-1], grad_dtype).launch(*_by_token(shape, grad_out, x, mix, *grads))
    return grads


def mix_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of `mix` that goes with this shape of `x`."""
    if len(shape) < 2 or not 1 <= shape[-2] <= MAX_STREAMS:
        raise ValueError(f"x must have shape (..., streams, hidden) with 1 to {MAX_STREAMS} streams, got {shape}")
    return (*shape[:-1], shape[-2])


def _check(check: Check, device: torch.device, x: Tensor, mix: Tensor) -> tuple[int, ...]:
    shape = tuple(x.shape)
    wanted = mix_shape(shape)
    check("x", x, torch.bfloat16, shape, device)
    check("mix", mix, torch.float32, wanted, device)
    return shape


def _by_token(shape: tuple[int, ...], *tensors: Tensor) -> Sequence[Tensor]:
    return tensors if len(shape) == 3 else [by_token(tensor, 2) for tensor in tensors]


def _forward(x: Tensor, mix: Tensor, save: bool) -> list[Tensor]:
    try:
        return [mhc_stream_mix_fwd(x, mix)]
    except ValueError:
        pass  # A view, or a mistake that is found again below. To ask first would slow every dense call.
    shape = _check(check_any_layout, x.device, x, mix)
    kernels, output = STREAM_MIX_FWD.on(x.device), dense_like(x)
    if 0 not in shape:
        x, mix, by_row = _by_token(shape, x, addressable(mix), output)
        kernels, (x,) = kernels.reading(x)
        kernels.specialize(shape[-2], shape[-1]).launch(x, mix, by_row)
    return [output]


def _shapes(x: Tensor, mix: Tensor, save: bool) -> list[Tensor]:
    _check(check_any_layout, x.device, x, mix)
    return [dense_like(x)]


def _backward(grads: list[Tensor], saved: list[Tensor], x: Tensor, mix: Tensor) -> list[Tensor]:
    shape, grad_x, grad_mix = x.shape, dense_like(x), dense_like(mix)
    if 0 in shape:
        return [grad_x, grad_mix.zero_()]
    grad_out, x, *dense = _by_token(shape, grads[0], x, addressable(mix), grad_x, grad_mix)
    kernels, rows = STREAM_MIX_BWD.on(x.device).reading(grad_out, x)
    kernels.specialize(shape[-2], shape[-1], GRAD_DTYPES[grad_out.dtype]).launch(*rows, *dense)
    return [grad_x, grad_mix]


_ENTRY = Entry(
    Definition(
        name="mhc_stream_mix",
        arguments="Tensor x, Tensor mix",
        forward=_forward,
        shapes=_shapes,
        backward=_backward,
        autocast={"x": torch.bfloat16, "mix": torch.float32},
        batched=("x", "mix"),
    )
)
