"""Times the Engram operators beside a peer: tile-kernels on a CUDA card, eager PyTorch on a CPU.

From the repository root: python -m benchmarks.engram_peers [--device cpu|cuda]
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tile_ops
from asv_bench.engram import CLAMP, CPU_GRID, EPS, HIDDEN_SIZES, STREAMS, TOKEN_COUNTS
from asv_bench.reference.engram import gate_formula
from perf_history.measure.devices import open_device
from perf_history.measure.devices.base import Device

NUM_PARTIALS = 30
SAMPLES = 15
HEADINGS = ("operator", "hidden", "tokens", "ours, us", "peer, us", "speed-up", "of ceiling", "host us, ours / peer")

Call = Callable[[], object]


@dataclass(frozen=True)
class Pairing:
    operator: str
    ours: Call
    peer: Call
    bytes_moved: int


def tile_kernels_engram() -> Any:
    try:
        from tile_kernels import engram
    except ImportError as error:
        raise SystemExit(f"The CUDA peer is missing ({error}); pip install tile-kernels==2.1.0") from error
    return engram


def normal(*shape: int, device: str) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=device)


def weight_pairings(hidden: int, device: str) -> Iterator[Pairing]:
    weights = normal(STREAMS, hidden, device=device), normal(STREAMS, hidden, device=device)
    partials = torch.randn(NUM_PARTIALS, STREAMS, hidden, device=device)
    grads = torch.zeros_like(partials[0]), torch.zeros_like(partials[0])

    def eager_reduce() -> None:
        total = partials.sum(0)
        grads[0].addcmul_(total, weights[1])
        grads[1].addcmul_(total, weights[0])

    fuse: Call = lambda: weights[0].float() * weights[1]  # noqa: E731
    reduce: Call = eager_reduce
    if device == "cuda":
        fuse = partial(tile_kernels_engram().fused_weight, *weights)
        reduce = partial(tile_kernels_engram().grad_w_reduce, partials, *weights, *grads)
    weight_bytes = 2 * weights[0].nbytes
    yield Pairing("fused weight", partial(tile_ops.engram_fused_weight, *weights), fuse, 2 * weight_bytes)
    ours = partial(tile_ops.engram_grad_w_reduce, partials, *weights, *grads)
    yield Pairing("reduce", ours, reduce, partials.nbytes + weight_bytes + 4 * grads[0].nbytes)


def gate_pairings(hidden: int, num_tokens: int, device: str) -> Iterator[Pairing]:
    x, grad_out = normal(num_tokens, STREAMS, hidden, device=device), normal(num_tokens, STREAMS, hidden, device=device)
    kv = normal(num_tokens, STREAMS + 1, hidden, device=device)
    weight = normal(STREAMS, hidden, device=device).float() * normal(STREAMS, hidden, device=device)
    saved: tuple[Any, ...] = tile_ops.engram_gate_fwd(x, kv, weight, EPS, CLAMP)[1:]
    input_bytes, saved_bytes = x.nbytes + kv.nbytes + weight.nbytes, sum(tensor.nbytes for tensor in saved)

    def eager_forward(x: Tensor, kv: Tensor, weight: Tensor) -> Tensor:
        return gate_formula(x.float(), kv.float(), weight, EPS, CLAMP)[0].bfloat16()

    peer: Call
    for name, save in (("forward", False), ("forward, saving", True)):
        arguments = x, kv, weight, EPS, CLAMP, save
        peer = partial(eager_forward, x, kv, weight)
        if device == "cuda":
            peer = partial(tile_kernels_engram().engram_gate_fwd, *arguments)
        ours = partial(tile_ops.engram_gate_fwd, *arguments)
        yield Pairing(name, ours, peer, input_bytes + x.nbytes + save * saved_bytes)

    backward_arguments: tuple[Any, ...] = (grad_out, x, kv, weight, *saved, CLAMP)
    if device == "cuda":
        peer = partial(tile_kernels_engram().engram_gate_bwd, *backward_arguments)
    else:
        leaves = [tensor.detach().requires_grad_() for tensor in (x, kv, weight)]
        peer = partial(torch.autograd.grad, eager_forward(*leaves), leaves, grad_out, retain_graph=True)
    bytes_moved = grad_out.nbytes + 2 * input_bytes + saved_bytes
    yield Pairing("backward", partial(tile_ops.engram_gate_bwd, *backward_arguments), peer, bytes_moved)


def compare(
    device: Device, make_pairings: Callable[[], Iterator[Pairing]], rounds: int, ceiling_gbs: float
) -> dict[str, list[str]]:
    """Return each operator's table cells. Every round has new tensors, since their placement moves the time."""
    history: dict[str, list[tuple[float, ...]]] = {}
    for _ in range(rounds):
        for pairing in make_pairings():
            calls = pairing.ours, pairing.peer
            times = [statistics.median(device.time_calls(call, SAMPLES)) for call in calls]
            host_costs = [device.host_cost(call) or 0.0 for call in calls]
            history.setdefault(pairing.operator, []).append((*times, *host_costs, pairing.bytes_moved))
    cells = {}
    for operator, readings in history.items():
        ours, peer, our_host, peer_host, bytes_moved = map(statistics.median, zip(*readings, strict=True))
        share = bytes_moved / ours / 1e9 / ceiling_gbs
        host = f"{our_host * 1e6:.0f} / {peer_host * 1e6:.0f}" if our_host else ""
        cells[operator] = [f"{ours * 1e6:.2f}", f"{peer * 1e6:.2f}", f"{peer / ours:.2f}", f"{share:.0%}", host]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: a card if there is one")
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the median of this many medians")
    options = parser.parse_args()
    device = open_device(options.device)
    hidden_sizes, token_counts = (
        (HIDDEN_SIZES, TOKEN_COUNTS) if device.kind == "cuda" else (CPU_GRID["hidden"], CPU_GRID["num_tokens"])
    )
    ceiling_gbs = device.copy_ceiling_gbs()
    print(f"{device.model()}, torch {torch.__version__}, copy ceiling {ceiling_gbs:.0f} GB/s\n")
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    for hidden in hidden_sizes:
        groups = {"": partial(weight_pairings, hidden, device.kind)}
        groups |= {str(count): partial(gate_pairings, hidden, count, device.kind) for count in token_counts}
        for tokens, make_pairings in groups.items():
            for operator, cells in compare(device, make_pairings, options.rounds, ceiling_gbs).items():
                print("|", " | ".join([operator, str(hidden), tokens, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
