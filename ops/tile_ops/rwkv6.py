"""The two passes of the RWKV-6 WKV recurrence, outside autograd. Each backend plans its own launches."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from tile_ops.checks import addressable, by_token, check_is_tensor, check_tensor
from tile_ops.runtime.operator import DeviceKernels, Operator
from tile_ops.rwkv6_checks import OUTPUT_DTYPES, check_call, check_head_size, check_indices
from tile_ops_kernels.rwkv6_plan import Call, Plan

WKV = Operator("rwkv6")
Tensors = dict[str, Tensor]
Planner = Callable[[Call, int], Plan]


def rwkv6_wkv_bwd(
    grad_out: Tensor,
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int = 64,
    *,
    initial_state: Tensor | None = None,
    state_map: Tensor | None = None,
    grad_state: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor | None]:
    """Return the gradients of `r`, `k`, `v`, `w`, `u` and `initial_state`; the last is `None` if there is none.

    `grad_out` is the gradient of `rwkv6_wkv`'s output, and `grad_state` that of its returned state.
    """
    check_head_size(head_size)
    check_is_tensor("r", r)
    WKV.check_device(r.device)
    call = check_call(check_tensor, r, k, v, w, u, head_size, initial_state, state_map, grad_state is not None)
    check_indices(initial_state, state_map)
    check_tensor("grad_out", grad_out, OUTPUT_DTYPES[r.dtype], r.shape, r.device)
    if grad_state is not None:
        check_tensor("grad_state", grad_state, torch.float32, state_shape(call, r), r.device)
    grad_r, grad_k, grad_v, grad_w, grad_u, *rest = run_backward(
        call, grad_out, grad_state, r, k, v, w, u, initial_state, state_map
    )
    return grad_r, grad_k, grad_v, grad_w, grad_u, rest[0] if rest else None


def run_forward(
    call: Call, r: Tensor, k: Tensor, v: Tensor, w: Tensor, u: Tensor, states: Tensor | None, indices: Tensor | None
) -> list[Tensor]:
    """Return the output, and the final states if the call asks for them. The tensors may have any layout."""
    device = r.device
    kernels, tensors = _name_inputs(device, (r, k, v, w), u, states, indices)
    if r.numel():
        _follow(kernels, kernels.schedule.plan_forward, call, device, tensors)
    else:
        tensors["output"] = r.new_empty(r.shape, dtype=OUTPUT_DTYPES[r.dtype])
        tensors["final_state"] = _first_states(call, r, tensors.get("initial_state"), tensors.get("state_map"))
    results = [tensors["output"], tensors["final_state"]] if call.returns_state else [tensors["output"]]
    if r.ndim != 3:
        # Autograd would forbid writing to a view that an operator returns.
        for result, shape in zip(results, (r.shape, state_shape(call, r)), strict=False):
            result.resize_(shape)
    return results


def run_backward(
    call: Call,
    grad_out: Tensor,
    grad_state: Tensor | None,
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    states: Tensor | None,
    indices: Tensor | None,
) -> list[Tensor]:
    """Return the gradients of `r`, `k`, `v`, `w` and `u`, then that of `states` if there are any."""
    device = r.device
    kernels, tensors = _name_inputs(device, (r, k, v, w, grad_out), u, states, indices)
    if grad_state is not None:
        tensors["grad_state"] = addressable(by_token(grad_state, 3))
    if r.numel():
        _follow(kernels, kernels.schedule.plan_backward, call, device, tensors)
        gradients = [tensors["grad_r"], tensors["grad_k"], tensors["grad_v"], tensors["grad_w"]]
        if r.ndim != 3:
            gradients = [gradient.view(r.shape) for gradient in gradients]
        grad_u = tensors["grad_u_partial"].sum((0, 1)).to(dtype=u.dtype)
        gradients.append(grad_u if u.ndim == 1 else grad_u.view_as(u))
    else:
        gradients = [tensor.new_zeros(tensor.shape) for tensor in (r, k, v, w, u)]
        tensors["grad_start"] = _first_states(call, r, tensors.get("grad_state"), None)
    if states is not None:
        by_state = _sum_by_state(
            tensors["grad_start"], tensors["initial_state"], tensors["state_map"] if call.has_map else None
        )
        gradients.append(by_state.view(states.shape))
    return gradients


def state_shape(call: Call, r: Tensor) -> tuple[int, ...]:
    """One state for each sequence."""
    return (*r.shape[:-2], call.heads, call.head_size, call.head_size)


def _name_inputs(
    device: torch.device, rows: Sequence[Tensor], u: Tensor, states: Tensor | None, indices: Tensor | None
) -> tuple[DeviceKernels, Tensors]:
    """`rows` are `r`, `k`, `v` and `w`, and in a backward `grad_out`. Return the kernels that can read them too."""
    if rows[0].ndim != 3:
        rows = [by_token(tensor, 2) for tensor in rows]
    kernels, rows = WKV.on(device).reading(*rows)
    tensors = {"r": rows[0], "k": rows[1], "v": rows[2], "w": rows[3], "u": addressable(by_token(u, 0))}
    if len(rows) > 4:
        tensors["grad_out"] = rows[4]
    if states is not None:
        tensors["initial_state"] = addressable(by_token(states, 3))
    if indices is not None:
        tensors["state_map"] = addressable(by_token(indices, 0).long())
    return kernels, tensors


def _follow(kernels: DeviceKernels, planner: Planner, call: Call, device: torch.device, tensors: Tensors) -> None:
    """Launch the call's kernels, and add what they write to `tensors`."""
    absent, created, launches = _prepare(planner, call, kernels.cores, device)
    tensors |= absent
    for name, shape, dtype in created:
        tensors[name] = torch.empty(*shape, dtype=dtype, device=device)
    for constants, pick in launches:
        kernels.specialize(*constants).launch(*pick(tensors))


@functools.lru_cache(maxsize=1024)
def _prepare(planner: Planner, call: Call, cores: int, device: torch.device) -> tuple[Tensors, list[Any], list[Any]]:
    """A plan in the form that costs the host least: a decoding step takes the card less time than the host."""
    plan = planner(call, cores)
    absent = {
        name: torch.empty(shape, dtype=getattr(torch, dtype), device=device)
        for name, (shape, dtype) in plan.absent.items()
    }
    created = [(name, shape, getattr(torch, dtype)) for name, (shape, dtype) in plan.created.items()]
    launches = [(constants, itemgetter(*rows, *reads, *writes)) for constants, rows, reads, writes in plan.launches]
    return absent, created, launches


def _first_states(call: Call, r: Tensor, states: Tensor | None, indices: Tensor | None) -> Tensor:
    shape = call.states(True).shape
    if states is None:
        return r.new_zeros(shape, dtype=torch.float32)
    return states.expand(shape).clone(memory_format=torch.contiguous_format) if indices is None else states[indices]


def _sum_by_state(by_sequence: Tensor, states: Tensor, indices: Tensor | None) -> Tensor:
    if indices is None:
        return by_sequence if len(by_sequence) == len(states) else by_sequence.sum(0)
    # Each of these two adds in a fixed order on its device, and with atomics on the other.
    if states.device.type == "cpu":
        return torch.zeros_like(states).index_add_(0, indices, by_sequence)
    return torch.zeros_like(states).index_put_((indices,), by_sequence, accumulate=True)
