"""Checks the arguments of the RWKV-6 operators, and describes the call."""

import math

import torch
from torch import Tensor

from tile_ops.checks import FLOAT_DTYPES, Check, check_is_tensor, kernel_dtype
from tile_ops_kernels.rwkv6_plan import HEAD_SIZES, Call, output_dtype

OUTPUT_DTYPES = {dtype: getattr(torch, output_dtype(name)) for dtype, name in FLOAT_DTYPES.items()}
INDEX_DTYPES = (torch.int32, torch.int64)


def check_head_size(head_size: int) -> None:
    if isinstance(head_size, bool) or not isinstance(head_size, int):
        raise TypeError(f"head_size must be an int, got {type(head_size).__name__}")
    if head_size not in HEAD_SIZES:
        raise ValueError(f"head_size must be one of {HEAD_SIZES}, got {head_size}")


def check_options(head_size: int, return_state: bool) -> None:
    check_head_size(head_size)
    if not isinstance(return_state, bool):
        raise TypeError(f"return_state must be a bool, got {type(return_state).__name__}")


def check_call(
    check: Check,
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int,
    initial_state: Tensor | None,
    state_map: Tensor | None,
    returns_state: bool,
) -> Call:
    """Check all but the values of `state_map`. The call's batch is all leading axes together."""
    name = kernel_dtype("r", r, FLOAT_DTYPES)
    device, dtype, shape = r.device, r.dtype, tuple(r.shape)
    if len(shape) < 2:
        raise ValueError(f"r must have shape (..., length, channels), got {shape}")
    leading, (length, channels) = shape[:-2], shape[-2:]
    if channels % head_size:
        raise ValueError(f"r must have a multiple of head_size ({head_size}) channels, got {channels}")
    check("r", r, dtype, shape, device)
    check("k", k, dtype, shape, device)
    check("v", v, dtype, shape, device)
    check("w", w, dtype, shape, device)
    check_is_tensor("u", u)
    if u.numel() != channels:
        raise ValueError(f"u must have {channels} elements, one for each channel, got shape {tuple(u.shape)}")
    u_dtype = torch.float32 if u.dtype is torch.float32 else dtype
    check("u", u, u_dtype, u.shape, device)
    heads, batch = channels // head_size, math.prod(leading)
    if initial_state is not None:
        states = _count_states(check, initial_state, leading, (heads, head_size, head_size), device)
        if state_map is not None:
            check_is_tensor("state_map", state_map)
            if state_map.dtype not in INDEX_DTYPES:
                raise TypeError(f"state_map must have dtype torch.int32 or torch.int64, got {state_map.dtype}")
            check("state_map", state_map, state_map.dtype, leading, device)
        elif states != 1 and states != batch:
            raise ValueError(
                f"initial_state must hold 1 state or one for each of the {batch} sequences, got {states}; "
                "or pass a state_map"
            )
    elif state_map is not None:
        raise ValueError("state_map needs an initial_state to choose from, got None")
    has_state, has_map = initial_state is not None, state_map is not None
    return Call(name, FLOAT_DTYPES[u_dtype], heads, head_size, batch, length, has_state, has_map, returns_state)


def check_indices(initial_state: Tensor | None, state_map: Tensor | None) -> None:
    if initial_state is None or state_map is None:
        return
    states = math.prod(initial_state.shape[:-3])
    # Nothing can be read back while a graph is captured. There the kernels answer a bad index with NaN.
    if states and state_map.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    for sequence, index in enumerate(state_map.flatten().tolist()):
        if not 0 <= index < states:
            raise ValueError(
                f"state_map must index the {states} states of initial_state, got {index} for sequence {sequence}"
            )


def _count_states(
    check: Check, initial_state: Tensor, leading: tuple[int, ...], state: tuple[int, int, int], device: torch.device
) -> int:
    check_is_tensor("initial_state", initial_state)
    shape = tuple(initial_state.shape)
    if shape[-3:] != state or (len(shape) > 4 and shape[:-3] != leading):
        raise ValueError(
            f"initial_state must have shape {state}, alone or after an axis of states or the leading axes of r, "
            f"got {shape}"
        )
    check("initial_state", initial_state, torch.float32, shape, device)
    return math.prod(shape[:-3])
