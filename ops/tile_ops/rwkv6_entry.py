"""RWKV-6 WKV as a model calls it."""

from typing import Any, Literal, overload

import torch
from torch import Tensor

from tile_ops.checks import check_any_layout
from tile_ops.entry import Definition, Entry
from tile_ops.rwkv6 import run_backward, run_forward, state_shape
from tile_ops.rwkv6_checks import OUTPUT_DTYPES, check_call, check_indices, check_options


@overload
def rwkv6_wkv(
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int = 64,
    *,
    initial_state: Tensor | None = None,
    state_map: Tensor | None = None,
    return_state: Literal[False] = False,
) -> Tensor: ...


@overload
def rwkv6_wkv(
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int = 64,
    *,
    initial_state: Tensor | None = None,
    state_map: Tensor | None = None,
    return_state: Literal[True],
) -> tuple[Tensor, Tensor]: ...


def rwkv6_wkv(
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int = 64,
    *,
    initial_state: Tensor | None = None,
    state_map: Tensor | None = None,
    return_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return the output, and with `return_state` also each sequence's final state; differentiable once.

    `r`, `k`, `v` and `w` are `(..., length, channels)`, and `u` has an element for each channel. Sequence `b` starts
    from the fp32 `initial_state[state_map[b]]`, of shape `(heads, head_size, head_size)`, or else from zeros.
    """
    # The dispatcher would convert these mistakes, or answer them with a RuntimeError.
    check_options(head_size, return_state)
    results = _ENTRY.call(r, k, v, w, u, head_size, initial_state, state_map, return_state)
    return (results[0], results[1]) if return_state else results[0]


def _forward(*arguments: Any) -> list[Tensor]:
    r, k, v, w, u, head_size, initial_state, state_map, return_state, _ = arguments
    call = check_call(check_any_layout, r, k, v, w, u, head_size, initial_state, state_map, return_state)
    if state_map is not None:
        check_indices(initial_state, state_map)
    return run_forward(call, r, k, v, w, u, initial_state, state_map)


def _shapes(r: Tensor, *arguments: Any) -> list[Tensor]:
    call = check_call(check_any_layout, r, *arguments[:-1])
    output = r.new_empty(r.shape, dtype=OUTPUT_DTYPES[r.dtype])
    return [output, r.new_empty(state_shape(call, r), dtype=torch.float32)] if call.returns_state else [output]


def _backward(grads: list[Tensor | None], saved: list[Tensor], *arguments: Any) -> list[Tensor]:
    r, k, v, w, u, _, initial_state, state_map, return_state = arguments
    grad_out, grad_state = grads[0], grads[1] if return_state else None
    if grad_out is None:
        grad_out = r.new_zeros(r.shape, dtype=OUTPUT_DTYPES[r.dtype])
    call = check_call(check_any_layout, *arguments)._replace(returns_state=grad_state is not None)
    return run_backward(call, grad_out, grad_state, r, k, v, w, u, initial_state, state_map)


_ENTRY = Entry(
    Definition(
        name="rwkv6_wkv",
        arguments="Tensor r, Tensor k, Tensor v, Tensor w, Tensor u, int head_size, "
        "Tensor? initial_state, Tensor? state_map, bool return_state",
        forward=_forward,
        shapes=_shapes,
        backward=_backward,
        outputs=2,
        no_gradient=("state_map",),
        autocast={"r": None, "k": None, "v": None, "w": None, "u": torch.float32, "initial_state": torch.float32},
        batched=("r", "k", "v", "w"),
        shared=("u",),
    )
)
