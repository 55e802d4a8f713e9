"""The Engram gate: forward, backward, and the two small operators on its weights."""

import functools

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from tile_ops.checks import check_is_tensor, check_no_overlap, check_tensor, non_negative_float, positive_float
from tile_ops.runtime.operator import DeviceKernels, Operator
from tile_ops_kernels.engram_math import HIDDEN_MULTIPLE, MAX_HIDDEN, STREAMS

FUSED_WEIGHT = Operator("engram_fused_weight")
GATE_FWD = Operator("engram_gate_fwd")
GATE_BWD = Operator("engram_gate_bwd")
GRAD_W_REDUCE = Operator("engram_grad_w_reduce")
FLOAT_BYTES = torch.float32.itemsize
UNSAVED = (None, None, None, None)


def engram_fused_weight(weight_hidden: Tensor, weight_embed: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the exact fp32 product of two bf16 `(4, d)` weights, in `out` if that is given."""
    _, hidden = stream_shape("weight_hidden", weight_hidden, ())
    device, shape = weight_hidden.device, (STREAMS, hidden)
    kernels = FUSED_WEIGHT.on(device)
    hidden_at = check_tensor("weight_hidden", weight_hidden, torch.bfloat16, shape, device)
    embed_at = check_tensor("weight_embed", weight_embed, torch.bfloat16, shape, device)
    if out is None:
        out = torch.empty_like(weight_hidden, dtype=torch.float32)
    else:
        out_at, size = check_tensor("out", out, torch.float32, shape, device), weight_hidden.nbytes
        check_no_overlap("out", out_at, 2 * size, ("weight_hidden", hidden_at, size), ("weight_embed", embed_at, size))
        increment_version(out)
    kernels.specialize(hidden).launch(weight_hidden, weight_embed, out)
    return out


def engram_gate_fwd(
    hidden_states: Tensor,
    kv: Tensor,
    weight_fused: Tensor,
    eps: float,
    clamp_value: float,
    save_for_backward: bool = True,
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor | None]:
    """Add the gated value to each stream; return `(output, dot, gate_score, rstd_x, rstd_k)`.

    `hidden_states` is bf16 `(n, 4, d)`, `kv` bf16 `(n, 5 * d)` or `(n, 5, d)`, and `weight_fused` fp32 `(4, d)`.
    The last four results are fp32 `(n, 4)`, or `None` without `save_for_backward`.
    """
    num_tokens, _, hidden = stream_shape("hidden_states", hidden_states, ("num_tokens",))
    device = hidden_states.device
    kernels = GATE_FWD.on(device)
    check_tensor("hidden_states", hidden_states, torch.bfloat16, (num_tokens, STREAMS, hidden), device)
    flat_kv = _flat_kv(kv, num_tokens, hidden, device)
    check_tensor("weight_fused", weight_fused, torch.float32, (STREAMS, hidden), device)
    eps = non_negative_float("eps", eps)
    clamp_value = positive_float("clamp_value", clamp_value)
    if not isinstance(save_for_backward, bool):
        raise TypeError(f"save_for_backward must be a bool, got {type(save_for_backward).__name__}")

    output = torch.empty_like(hidden_states)
    dot, gate_score, rstd_x, rstd_k = new_statistics(weight_fused, num_tokens) if save_for_backward else UNSAVED
    if num_tokens:
        kernels.specialize(hidden, save_for_backward).launch(
            hidden_states, flat_kv, weight_fused, output, dot, gate_score, rstd_x, rstd_k, eps, clamp_value
        )
    return output, dot, gate_score, rstd_x, rstd_k


def new_statistics(like: Tensor, num_tokens: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    dot = like.new_empty(size=(num_tokens, STREAMS))
    return dot, torch.empty_like(dot), torch.empty_like(dot), torch.empty_like(dot)


def engram_gate_bwd(
    grad_out: Tensor,
    hidden_states: Tensor,
    kv: Tensor,
    weight_fused: Tensor,
    dot: Tensor,
    gate_score: Tensor,
    rstd_x: Tensor,
    rstd_k: Tensor,
    clamp_value: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `(grad_hidden_states, grad_kv, grad_w_partial)` from what `engram_gate_fwd` took and saved.

    `grad_w_partial` is fp32 `(num_partials, 4, d)` and sums to the gradient of `weight_fused`.
    """
    num_tokens, _, hidden = stream_shape("grad_out", grad_out, ("num_tokens",))
    device = grad_out.device
    kernels = GATE_BWD.on(device)
    check_tensor("grad_out", grad_out, torch.bfloat16, (num_tokens, STREAMS, hidden), device)
    check_tensor("hidden_states", hidden_states, torch.bfloat16, (num_tokens, STREAMS, hidden), device)
    flat_kv = _flat_kv(kv, num_tokens, hidden, device)
    check_tensor("weight_fused", weight_fused, torch.float32, (STREAMS, hidden), device)
    saved_shape = num_tokens, STREAMS
    check_tensor("dot", dot, torch.float32, saved_shape, device)
    check_tensor("gate_score", gate_score, torch.float32, saved_shape, device)
    check_tensor("rstd_x", rstd_x, torch.float32, saved_shape, device)
    check_tensor("rstd_k", rstd_k, torch.float32, saved_shape, device)
    clamp_value = positive_float("clamp_value", clamp_value)

    grad_hidden_states, grad_kv = torch.empty_like(hidden_states), torch.empty_like(kv)
    inputs = (grad_out, hidden_states, flat_kv, weight_fused, dot, gate_score, rstd_x, rstd_k)
    tensors = (*inputs, grad_hidden_states, grad_kv if flat_kv is kv else grad_kv.flatten(1))
    return grad_hidden_states, grad_kv, launch_gate_bwd(kernels, num_tokens, hidden, tensors, clamp_value)


def launch_gate_bwd(
    kernels: DeviceKernels, num_tokens: int, hidden: int, tensors: tuple[Tensor, ...], clamp_value: float
) -> Tensor:
    """`tensors` are the kernel's, up to the partials. Return those."""
    weight_fused = tensors[3]
    if not num_tokens:
        return weight_fused.new_zeros((1, STREAMS, hidden))
    num_partials = min(num_tokens, kernels.schedule.max_partials(hidden, kernels.cores))
    grad_w_partial = weight_fused.new_empty(size=(num_partials, STREAMS, hidden))
    kernels.specialize(hidden).launch(*tensors, grad_w_partial, clamp_value)
    return grad_w_partial


def engram_grad_w_reduce(
    grad_w_partial: Tensor,
    weight_hidden: Tensor,
    weight_embed: Tensor,
    grad_weight_hidden: Tensor,
    grad_weight_embed: Tensor,
) -> None:
    """Sum the partials, and add the sum times the other weight to each weight's fp32 gradient, in place."""
    num_partials, _, hidden = partial_shape = stream_shape("grad_w_partial", grad_w_partial, ("num_partials",))
    device, shape = grad_w_partial.device, (STREAMS, hidden)
    kernels = GRAD_W_REDUCE.on(device)
    partials_at = check_tensor("grad_w_partial", grad_w_partial, torch.float32, partial_shape, device)
    left_at = check_tensor("weight_hidden", weight_hidden, torch.bfloat16, shape, device)
    right_at = check_tensor("weight_embed", weight_embed, torch.bfloat16, shape, device)
    hidden_at = check_tensor("grad_weight_hidden", grad_weight_hidden, torch.float32, shape, device)
    embed_at = check_tensor("grad_weight_embed", grad_weight_embed, torch.float32, shape, device)
    _check_gradients_apart(hidden, num_partials, partials_at, left_at, right_at, hidden_at, embed_at)

    if num_partials:
        increment_version((grad_weight_hidden, grad_weight_embed))
        kernels.specialize(hidden).launch(
            grad_w_partial, weight_hidden, weight_embed, grad_weight_hidden, grad_weight_embed
        )


# Each step of training passes the same addresses.
@functools.lru_cache(maxsize=256)
def _check_gradients_apart(
    hidden: int, num_partials: int, partials_at: int, left_at: int, right_at: int, hidden_at: int, embed_at: int
) -> None:
    size = STREAMS * hidden * FLOAT_BYTES
    partials = "grad_w_partial", partials_at, num_partials * size
    read = partials, ("weight_hidden", left_at, size // 2), ("weight_embed", right_at, size // 2)
    check_no_overlap("grad_weight_hidden", hidden_at, size, ("grad_weight_embed", embed_at, size), *read)
    check_no_overlap("grad_weight_embed", embed_at, size, *read)


def stream_shape(name: str, tensor: Tensor, leading_axes: tuple[str, ...] | None) -> torch.Size:
    """Return the shape of an operator's first argument, which must be `(*leading_axes, 4, d)`; `None` allows any."""
    check_is_tensor(name, tensor)
    shape = tensor.shape
    has_axes = len(shape) >= 2 if leading_axes is None else len(shape) == len(leading_axes) + 2
    if not has_axes or shape[-2] != STREAMS or not shape[-1] or shape[-1] % HIDDEN_MULTIPLE:
        axes = ", ".join((*(["..."] if leading_axes is None else leading_axes), str(STREAMS), "hidden"))
        raise ValueError(
            f"{name} must have shape ({axes}) with hidden a positive multiple of {HIDDEN_MULTIPLE}, got {tuple(shape)}"
        )
    if shape[-1] > MAX_HIDDEN:
        raise ValueError(f"{name} must have a hidden size of at most {MAX_HIDDEN}, got {tuple(shape)}")
    return shape


def _flat_kv(kv: Tensor, num_tokens: int, hidden: int, device: torch.device) -> Tensor:
    """Check `kv` in either of its layouts, and return it as `(n, 5 * d)`."""
    if isinstance(kv, Tensor) and kv.ndim == 3:
        check_tensor("kv", kv, torch.bfloat16, (num_tokens, STREAMS + 1, hidden), device)
        return kv.flatten(1)
    check_tensor("kv", kv, torch.bfloat16, (num_tokens, (STREAMS + 1) * hidden), device)
    return kv
