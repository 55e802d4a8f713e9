"""Layers that hold an operator's parameters. See docs/operators/models.md."""

from typing import Any

import torch
from torch import Tensor, nn

from tile_ops.checks import non_negative_float, positive_float
from tile_ops.engram_entry import engram_gate
from tile_ops.rwkv6_checks import check_head_size
from tile_ops.rwkv6_entry import rwkv6_wkv
from tile_ops.rwkv_sparsity import rwkv_mm_sparsity
from tile_ops.trimul import trimul_incoming, trimul_outgoing, weight_shapes
from tile_ops_kernels.engram_math import HIDDEN_MULTIPLE, MAX_HIDDEN, STREAMS
from tile_ops_kernels.trimul_sizes import DIMS, EPS, HIDDEN

__all__ = ["EngramGate", "Rwkv6Wkv", "SparseLinear", "TriangleUpdate"]

DIRECTIONS = {"outgoing": trimul_outgoing, "incoming": trimul_incoming}
WEIGHT_NAMES = {name: tuple(name.split(".")) for name in weight_shapes(0)}


class EngramGate(nn.Module):
    """`engram_gate` with its two norm weights, which start at 1."""

    def __init__(self, hidden: int, eps: float = 1e-20, clamp_value: float = 1e-6) -> None:
        super().__init__()
        _check_size("hidden", hidden, HIDDEN_MULTIPLE)
        if hidden > MAX_HIDDEN:
            raise ValueError(f"hidden must be at most {MAX_HIDDEN}, got {hidden}")
        self.eps, self.clamp_value = non_negative_float("eps", eps), positive_float("clamp_value", clamp_value)
        self.weight_hidden = nn.Parameter(torch.empty(STREAMS, hidden))
        self.weight_embed = nn.Parameter(torch.empty(STREAMS, hidden))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight_hidden)
        nn.init.ones_(self.weight_embed)

    def forward(self, hidden_states: Tensor, kv: Tensor) -> Tensor:
        weights = self.weight_hidden.bfloat16(), self.weight_embed.bfloat16()
        return engram_gate(hidden_states, kv, *weights, self.eps, self.clamp_value)

    def extra_repr(self) -> str:
        return f"hidden={self.weight_hidden.shape[1]}, eps={self.eps}, clamp_value={self.clamp_value}"


class Rwkv6Wkv(nn.Module):
    """`rwkv6_wkv` with `u`, the weight of a token's own key. It has a row for each head, and starts at 0."""

    def __init__(self, channels: int, head_size: int = 64) -> None:
        super().__init__()
        check_head_size(head_size)
        _check_size("channels", channels, head_size)
        self.head_size = head_size
        self.u = nn.Parameter(torch.empty(channels // head_size, head_size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.u)

    def forward(self, r: Tensor, k: Tensor, v: Tensor, w: Tensor, **states: Any) -> Any:
        """`states` are `initial_state`, `state_map` and `return_state`."""
        return rwkv6_wkv(r, k, v, w, self.u.float(), self.head_size, **states)

    def extra_repr(self) -> str:
        return f"channels={self.u.numel()}, head_size={self.head_size}"


class SparseLinear(nn.Module):
    """A linear layer without bias for inputs that are mostly zero. `weight` is the transpose of `nn.Linear`'s.

    As there, the input has the weight's dtype unless autocast is on: a cast of the weight reads every row.
    """

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        _check_size("in_features", in_features)
        _check_size("out_features", out_features)
        self.weight = nn.Parameter(torch.empty(in_features, out_features))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = len(self.weight) ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, k: Tensor) -> Tensor:
        return rwkv_mm_sparsity(k, self.weight)

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}"


class TriangleUpdate(nn.Module):
    """The triangle multiplicative update. The layers inside only hold parameters: they are never called."""

    def __init__(self, dim: int, direction: str = "outgoing") -> None:
        super().__init__()
        _check_size("dim", dim)
        if dim not in DIMS:
            raise ValueError(f"dim must be one of {', '.join(map(str, DIMS))}, got {dim}")
        if direction not in DIRECTIONS:
            raise ValueError(f"direction must be {' or '.join(map(repr, DIRECTIONS))}, got {direction!r}")
        self.direction = direction
        self.norm = nn.LayerNorm(dim, EPS)
        self.left_proj, self.right_proj, self.left_gate, self.right_gate, self.out_gate = (
            nn.Linear(dim, HIDDEN, bias=False) for _ in range(5)
        )
        self.to_out_norm = nn.LayerNorm(HIDDEN, EPS)
        self.to_out = nn.Linear(HIDDEN, dim, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        weights = {name: getattr(getattr(self, layer), part).float() for name, (layer, part) in WEIGHT_NAMES.items()}
        return DIRECTIONS[self.direction](x, mask, weights)

    def extra_repr(self) -> str:
        return f"direction={self.direction!r}"


def _check_size(name: str, size: int, multiple: int = 1) -> None:
    if isinstance(size, bool) or not isinstance(size, int):
        raise TypeError(f"{name} must be an int, got {type(size).__name__}")
    if size < 1 or size % multiple:
        wanted = "positive" if multiple == 1 else f"a positive multiple of {multiple}"
        raise ValueError(f"{name} must be {wanted}, got {size}")
