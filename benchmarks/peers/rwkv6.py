"""WKV beside fla-core's two kernels on a card, and beside the recurrence in eager PyTorch on a CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import product

import torch
from torch import Tensor

import tile_ops
from asv_bench.common import size_of
from asv_bench.rwkv6 import HEAD_SIZE, Rwkv6WkvFwd, Rwkv6WkvStep, forward_flops, random_states, wkv_inputs
from benchmarks.peers.comparison import Calls, Comparison

LENGTH = 4096
Peer = Callable[..., tuple[Tensor, Tensor]]


def comparisons(device: str) -> Iterator[Comparison]:
    axes = {**Rwkv6WkvFwd.axes, **Rwkv6WkvFwd.device_axes.get(device, {})}
    # One width and one length: fla-core compiles and tunes for minutes at each.
    hidden, length = axes["hidden"][0], min(max(axes["length"]), LENGTH)
    for batch in axes["batch"]:
        name = f"{batch} x {length} x {hidden}"
        yield Comparison("rwkv6_wkv", name, partial(forward, hidden, batch, length, device))
        yield Comparison("rwkv6_wkv, forward and backward", name, partial(training, hidden, batch, length, device))
    for hidden, batch in product(*{**Rwkv6WkvStep.axes, **Rwkv6WkvStep.device_axes.get(device, {})}.values()):
        yield Comparison("rwkv6_wkv, one step", f"{batch} x 1 x {hidden}", partial(step, hidden, batch, device))


def eager(
    r: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, u: Tensor, initial_state: Tensor | None = None, **_: object
) -> tuple[Tensor, Tensor]:
    state = torch.zeros(()) if initial_state is None else initial_state
    outputs = []
    for r_t, k_t, v_t, decay in zip(*(x.float().unbind(1) for x in (r, k, v, log_decay.exp())), strict=True):
        added = k_t[..., None] * v_t[..., None, :]
        outputs.append(r_t[..., None, :] @ torch.addcmul(state, u[..., None].float(), added))
        state = torch.addcmul(added, decay[..., None], state)
    return torch.stack(outputs, 1).squeeze(-2).to(r.dtype), state


def peers(device: str) -> dict[str, Peer]:
    if device == "cpu":
        return {"eager": eager}
    fla = import_module("fla.ops.rwkv6")
    return {
        "fla chunk": partial(fla.chunk_rwkv6, scale=1.0),
        "fla recurrent": partial(fla.fused_recurrent_rwkv6, scale=1.0),
    }


def for_peers(r: Tensor, k: Tensor, v: Tensor, w: Tensor, u: Tensor) -> list[Tensor]:
    """They take an axis of heads, and the decay's logarithm, which is not counted in their time."""
    return [torch.unflatten(tensor, -1, (-1, HEAD_SIZE)) for tensor in (r, k, v, -w.exp(), u)]


def forward(hidden: int, batch: int, length: int, device: str) -> Calls:
    inputs = wkv_inputs(hidden, batch, length, device)
    theirs = for_peers(*inputs)
    calls = {name: partial(peer, *theirs) for name, peer in peers(device).items()}
    return Calls(partial(tile_ops.rwkv6_wkv, *inputs), calls, size_of(*inputs, inputs[0]), forward_flops(inputs[0]))


def training(hidden: int, batch: int, length: int, device: str) -> Calls:
    inputs = wkv_inputs(hidden, batch, length, device)
    grad_out = torch.randn_like(inputs[0])
    theirs = [tensor.detach().requires_grad_() for tensor in for_peers(*inputs)]
    for tensor in inputs:
        tensor.requires_grad_()

    def with_peer(peer: Peer) -> object:
        return torch.autograd.grad(peer(*theirs)[0], theirs, grad_out.view_as(theirs[0]))

    return Calls(
        lambda: torch.autograd.grad(tile_ops.rwkv6_wkv(*inputs), inputs, grad_out),
        {name: partial(with_peer, peer) for name, peer in peers(device).items()},
        3 * size_of(*inputs) + 2 * grad_out.nbytes,
        3 * forward_flops(grad_out),
    )


def step(hidden: int, batch: int, device: str) -> Calls:
    inputs, state = wkv_inputs(hidden, batch, 1, device), random_states(hidden, batch, device)
    # The last peer is the one meant for decoding.
    name, peer = peers(device).popitem()
    return Calls(
        partial(tile_ops.rwkv6_wkv, *inputs, initial_state=state, return_state=True),
        {name: partial(peer, *for_peers(*inputs), initial_state=state, output_final_state=True)},
        size_of(*inputs, state, inputs[0], state),
        forward_flops(inputs[0]),
    )
