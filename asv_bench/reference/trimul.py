"""The triangle multiplicative update in plain PyTorch, and the inputs that its tolerance is stated for."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear

from .precision import exact

HIDDEN = 128
# For an fp32 result both rtol and atol, for each element. For a bf16 result and for gradients, in L2 norms.
TOLERANCE = 2e-2
SUMS = {"outgoing": "...ikc,...jkc->...ijc", "incoming": "...kic,...kjc->...ijc"}

Update = Callable[[Tensor, Tensor, Mapping[str, Tensor]], Tensor]


def update(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor], direction: str = "outgoing") -> Tensor:
    """The oracle, in fp64."""
    return eager_update(
        exact(x), exact(mask.real), {name: exact(weight) for name, weight in weights.items()}, direction
    )


def outgoing(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    return update(x, mask, weights)


def gradients(
    function: Update, grad_out: Tensor, x: Tensor, mask: Tensor, weights: Mapping[str, Tensor]
) -> tuple[Tensor, ...]:
    """Run a forward and a backward; return the gradients of `x` and of each weight."""
    x = x.detach().requires_grad_()
    leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
    return torch.autograd.grad(function(x, mask, leaves), (x, *leaves.values()), grad_out)


def exact_gradients(
    grad_out: Tensor, x: Tensor, mask: Tensor, weights: Mapping[str, Tensor], direction: str = "outgoing"
) -> tuple[Tensor, ...]:
    exact_weights = {name: exact(weight) for name, weight in weights.items()}
    return gradients(partial(update, direction=direction), exact(grad_out), exact(x), mask, exact_weights)


def eager_update(x: Tensor, mask: Tensor, weights: Mapping[str, Tensor], direction: str = "outgoing") -> Tensor:
    """The definition, in the precision of its arguments."""
    y = layer_norm(x, x.shape[-1:], weights["norm.weight"], weights["norm.bias"])
    left, right = (
        mask[..., None]
        * linear(y, weights[f"{side}_proj.weight"])
        * linear(y, weights[f"{side}_gate.weight"]).sigmoid()
        for side in ("left", "right")
    )
    products = torch.einsum(SUMS[direction], left, right)
    normal = layer_norm(products, (HIDDEN,), weights["to_out_norm.weight"], weights["to_out_norm.bias"])
    return linear(normal * linear(y, weights["out_gate.weight"]).sigmoid(), weights["to_out.weight"])


def random_weights(dim: int, device: torch.device | str) -> dict[str, Tensor]:
    projections = ("left_proj", "right_proj", "left_gate", "right_gate", "out_gate")
    return {
        **{f"norm.{part}": torch.randn(dim, device=device) for part in ("weight", "bias")},
        **{f"{name}.weight": torch.randn(HIDDEN, dim, device=device) / HIDDEN**0.5 for name in projections},
        **{f"to_out_norm.{part}": torch.randn(HIDDEN, device=device) for part in ("weight", "bias")},
        "to_out.weight": torch.randn(dim, HIDDEN, device=device) / dim**0.5,
    }


def random_inputs(
    n: int,
    batch: int,
    dim: int,
    device: torch.device | str,
    *,
    cauchy: bool = False,
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """`x`, an fp32 mask that is half zeros, and the weights."""
    x = torch.empty(batch, n, n, dim, device=device)
    mask = torch.randint(2, (batch, n, n), dtype=torch.float32, device=device)
    return (x.cauchy_(0, 2) if cauchy else x.normal_()).to(dtype), mask, random_weights(dim, device)
