"""What an operator says about itself, to become an entry that a model can call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

Pass = Callable[..., list[Tensor]]


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The three functions return lists of new, contiguous tensors, and take tensors of any layout."""

    name: str
    # As in a schema of torch.library: "Tensor x, Tensor? state, float eps". A tensor comes first, and there is no list.
    arguments: str
    # `forward(*arguments, save)` checks and launches. It returns the outputs, then with `save` what `backward` needs.
    # Autocast may be on, so it gives torch's matrix products their `out`.
    forward: Pass
    # `shapes(*arguments, save)` makes the same checks and allocations for tensors that have no memory.
    shapes: Pass
    # `backward(grads, saved, *arguments)` returns a gradient for each tensor given, except those in `no_gradient`.
    # `grads` has one for each output. It is `None` for an output that was not used, but never for all of them.
    backward: Pass
    # An operator that saves nothing may return fewer.
    outputs: int = 1
    no_gradient: tuple[str, ...] = ()
    # The dtype that an argument gets under `torch.autocast`. Those with `None` may have any dtype, if it is the same
    # for all: where they differ, they get the dtype that autocast was given.
    autocast: Mapping[str, torch.dtype | None] = field(default_factory=dict)
    # For `vmap`: the tensors that have the same leading axes as the outputs, and those that all items share.
    # A tensor that is in neither makes it call the operator once for each item.
    batched: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()

    @cached_property
    def tensors(self) -> dict[str, int]:
        """The position of each tensor among the arguments."""
        return {name: index for index, (kind, name) in enumerate(self._declared) if kind.startswith("Tensor")}

    @cached_property
    def optional(self) -> frozenset[str]:
        return frozenset(name for kind, name in self._declared if kind.endswith("?"))

    def given(self, arguments: Sequence[Any]) -> Iterator[tuple[str, int]]:
        """The names and positions of the tensors that are not `None`."""
        return ((name, index) for name, index in self.tensors.items() if arguments[index] is not None)

    def differentiable(self, arguments: Sequence[Any]) -> list[int]:
        return [index for name, index in self.given(arguments) if name not in self.no_gradient]

    @property
    def _declared(self) -> list[list[str]]:
        return [argument.split() for argument in self.arguments.split(",")]
