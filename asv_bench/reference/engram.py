"""The Engram operators as their formulas, in fp64 on the inputs' device."""

from collections.abc import Iterator

import torch
from torch import Tensor

STREAMS = 4
# Elements of `hidden_states` per chunk of tokens: a CPU is quickest inside its cache, a card with few launches.
CPU_CHUNK_ELEMENTS = 2**18
ACCELERATOR_CHUNK_ELEMENTS = 2**24

GateResults = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]


def fused_weight(weight_hidden: Tensor, weight_embed: Tensor) -> Tensor:
    return weight_hidden.double() * weight_embed.double()


def gate_formula(x: Tensor, kv: Tensor, weight: Tensor, eps: float, clamp_value: float) -> GateResults:
    """Return `(output, dot, gate_score, rstd_x, rstd_k)` in the inputs' own precision, differentiably."""
    k, v = torch.split(kv.reshape(len(x), STREAMS + 1, x.shape[-1]), STREAMS, dim=1)
    rstd_x = (x.square().mean(-1) + eps).rsqrt()
    rstd_k = (k.square().mean(-1) + eps).rsqrt()
    dot = (x * k * weight).sum(-1)
    z = dot * rstd_x * rstd_k * x.shape[-1] ** -0.5
    gate_score = torch.sigmoid(z.sign() * z.abs().clamp_min(clamp_value).sqrt())
    return x + gate_score.unsqueeze(-1) * v, dot, gate_score, rstd_x, rstd_k


@torch.no_grad()
def gate_fwd(hidden_states: Tensor, kv: Tensor, weight_fused: Tensor, eps: float, clamp_value: float) -> GateResults:
    """Return `(output, dot, gate_score, rstd_x, rstd_k)`."""
    output = torch.empty_like(hidden_states, dtype=torch.float64)
    dot, gate_score, rstd_x, rstd_k = (output.new_empty(output.shape[:2]) for _ in range(4))
    results = (output, dot, gate_score, rstd_x, rstd_k)
    weight = weight_fused.double()
    for tokens in _chunks(hidden_states):
        parts = gate_formula(hidden_states[tokens].double(), kv[tokens].double(), weight, eps, clamp_value)
        for result, part in zip(results, parts, strict=True):
            result[tokens] = part
    return results


def gate_bwd(
    grad_out: Tensor, hidden_states: Tensor, kv: Tensor, weight_fused: Tensor, eps: float, clamp_value: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `(grad_hidden_states, grad_kv, grad_weight_fused)`, by autograd."""
    grad_hidden_states = torch.empty_like(hidden_states, dtype=torch.float64)
    grad_kv = torch.empty_like(kv, dtype=torch.float64)
    grad_weight_fused = torch.zeros_like(weight_fused, dtype=torch.float64)
    for tokens in _chunks(hidden_states):
        x, keys_and_value, weight = (
            tensor.detach().double().requires_grad_() for tensor in (hidden_states[tokens], kv[tokens], weight_fused)
        )
        with torch.enable_grad():
            output = gate_formula(x, keys_and_value, weight, eps, clamp_value)[0]
        grad_hidden_states[tokens], grad_kv[tokens], grad_weight = torch.autograd.grad(
            output, (x, keys_and_value, weight), grad_out[tokens].double()
        )
        grad_weight_fused += grad_weight
    return grad_hidden_states, grad_kv, grad_weight_fused


def grad_w_reduce(
    grad_w_partial: Tensor,
    weight_hidden: Tensor,
    weight_embed: Tensor,
    grad_weight_hidden: Tensor,
    grad_weight_embed: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the new `(grad_weight_hidden, grad_weight_embed)`; the arguments stay as they are."""
    total = grad_w_partial.sum(0, dtype=torch.float64)
    return grad_weight_hidden + total * weight_embed, grad_weight_embed + total * weight_hidden


def _chunks(hidden_states: Tensor) -> Iterator[slice]:
    elements = CPU_CHUNK_ELEMENTS if hidden_states.is_cpu else ACCELERATOR_CHUNK_ELEMENTS
    step = max(1, elements // (STREAMS * hidden_states.shape[-1]))
    return (slice(start, start + step) for start in range(0, len(hidden_states), step))
