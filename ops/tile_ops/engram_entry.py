"""The Engram gate as a model calls it: the four functions of `engram.py`, chained."""

import torch
from torch import Tensor

from tile_ops.checks import addressable, by_token, check_any_layout, dense_like, non_negative_float, positive_float
from tile_ops.engram import (
    GATE_BWD,
    GATE_FWD,
    UNSAVED,
    engram_fused_weight,
    engram_grad_w_reduce,
    launch_gate_bwd,
    new_statistics,
    stream_shape,
)
from tile_ops.entry import Definition, Entry
from tile_ops_kernels.engram_math import STREAMS

TENSORS = ("hidden_states", "kv", "weight_hidden", "weight_embed")


def engram_gate(
    hidden_states: Tensor, kv: Tensor, weight_hidden: Tensor, weight_embed: Tensor, eps: float, clamp_value: float
) -> Tensor:
    """Return the gate's output, differentiable once in all four tensors, which are bf16.

    `hidden_states` is `(..., 4, d)`, `kv` is `(..., 5 * d)` or `(..., 5, d)`, and the weights are `(4, d)`.
    """
    eps, clamp_value = non_negative_float("eps", eps), positive_float("clamp_value", clamp_value)
    return _ENTRY.call(hidden_states, kv, weight_hidden, weight_embed, eps, clamp_value)[0]


def _check(x: Tensor, kv: Tensor, weight_hidden: Tensor, weight_embed: Tensor) -> None:
    *leading, _, hidden = shape = stream_shape("hidden_states", x, None)
    device, kv_row = x.device, (STREAMS + 1, hidden) if kv.ndim == x.ndim else ((STREAMS + 1) * hidden,)
    check_any_layout("hidden_states", x, torch.bfloat16, shape, device)
    check_any_layout("kv", kv, torch.bfloat16, (*leading, *kv_row), device)
    check_any_layout("weight_hidden", weight_hidden, torch.bfloat16, (STREAMS, hidden), device)
    check_any_layout("weight_embed", weight_embed, torch.bfloat16, (STREAMS, hidden), device)


def _by_token(x: Tensor, kv: Tensor) -> tuple[Tensor, Tensor]:
    return by_token(x, 2), by_token(kv.flatten(-2) if kv.ndim == x.ndim else kv, 1)


def _forward(
    x: Tensor, kv: Tensor, weight_hidden: Tensor, weight_embed: Tensor, eps: float, clamp_value: float, save: bool
) -> list[Tensor]:
    """Return the output, then with `save` the fused weight and the four statistics."""
    _check(x, kv, weight_hidden, weight_embed)
    kernels, rows = GATE_FWD.on(x.device).reading(*_by_token(x, kv))
    weight_fused, output = engram_fused_weight(addressable(weight_hidden), addressable(weight_embed)), dense_like(x)
    num_tokens, _, hidden = rows[0].shape
    statistics = new_statistics(weight_fused, num_tokens) if save else UNSAVED
    if num_tokens:
        kernels.specialize(hidden, save).launch(*rows, weight_fused, by_token(output, 2), *statistics, eps, clamp_value)
    return [output, weight_fused, *(tensor for tensor in statistics if tensor is not None)] if save else [output]


def _shapes(
    x: Tensor, kv: Tensor, weight_hidden: Tensor, weight_embed: Tensor, eps: float, clamp_value: float, save: bool
) -> list[Tensor]:
    _check(x, kv, weight_hidden, weight_embed)
    weight_fused, num_tokens = dense_like(weight_hidden).float(), by_token(x, 2).shape[0]
    return [dense_like(x), weight_fused, *new_statistics(weight_fused, num_tokens)] if save else [dense_like(x)]


def _backward(
    grads: list[Tensor],
    saved: list[Tensor],
    x: Tensor,
    kv: Tensor,
    weight_hidden: Tensor,
    weight_embed: Tensor,
    eps: float,
    clamp_value: float,
) -> list[Tensor]:
    grad_x, grad_kv = dense_like(x), dense_like(kv)
    kernels, rows = GATE_BWD.on(x.device).reading(by_token(grads[0], 2), *_by_token(x, kv))
    tensors = (*rows, *map(addressable, saved), *_by_token(grad_x, grad_kv))
    partials = launch_gate_bwd(kernels, len(rows[0]), x.shape[-1], tensors, clamp_value)
    grad_weight_hidden, grad_weight_embed = partials.new_zeros((2, *weight_hidden.shape))
    weights = addressable(weight_hidden), addressable(weight_embed)
    engram_grad_w_reduce(partials, *weights, grad_weight_hidden, grad_weight_embed)
    return [grad_x, grad_kv, grad_weight_hidden.bfloat16(), grad_weight_embed.bfloat16()]


_ENTRY = Entry(
    Definition(
        name="engram_gate",
        arguments=", ".join([*(f"Tensor {name}" for name in TENSORS), "float eps", "float clamp_value"]),
        forward=_forward,
        shapes=_shapes,
        backward=_backward,
        autocast=dict.fromkeys(TENSORS, torch.bfloat16),
        batched=TENSORS[:2],
        shared=TENSORS[2:],
    )
)
