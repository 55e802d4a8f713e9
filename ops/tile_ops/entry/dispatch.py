"""Registers an entry's two passes with torch's dispatcher, and passes the dispatcher by when it has nothing to add."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _DisableAutocast,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from tile_ops.checks import FLOAT_DTYPES, check_is_tensor, dense_like
from tile_ops.entry import autograd, batching
from tile_ops.entry.definition import Definition, Pass

# torch_npu's tensors have the last key.
AUTOCAST_KEYS = ("AutocastCPU", "AutocastCUDA", "AutocastPrivateUse1")
PLAIN_TYPES = frozenset((Tensor, torch.nn.Parameter))

_library = torch.library.Library("tile_ops", "FRAGMENT")  # type: ignore[no-untyped-call]


class Entry:
    """Defines `torch.ops.tile_ops.<name>` and `<name>_backward`. `call(*arguments)` returns the list of outputs."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._forward = definition.forward
        self._positions = tuple((index, name in definition.optional) for name, index in definition.tensors.items())
        casts = [(definition.tensors[name], dtype) for name, dtype in definition.autocast.items()]
        self._fixed = tuple((index, dtype) for index, dtype in casts if dtype)
        self._alike = tuple(index for index, dtype in casts if not dtype)
        name, arguments = definition.name, definition.arguments
        forward = _define(name, f"{arguments}, bool save", definition.forward, definition.shapes)
        self._operator: Pass = forward
        backward = _define(
            f"{name}_backward", f"Tensor?[] grads, Tensor[] saved, {arguments}", definition.backward, self._gradients
        )
        _implement(forward, ["Autograd"], partial(autograd.record_forward, definition, forward, backward))
        _implement(backward, ["Autograd"], partial(autograd.record_backward, definition, backward))
        _implement(forward, AUTOCAST_KEYS, partial(self._cast_and_call, forward))
        _implement(backward, AUTOCAST_KEYS, partial(_without_autocast, backward))
        torch.library.register_vmap(forward, partial(batching.map_forward, definition, forward), lib=_library)
        torch.library.register_vmap(backward, partial(batching.map_backward, definition, backward), lib=_library)

    def call(self, *arguments: Any) -> list[Tensor]:
        # The dispatcher takes the host longer than a decoding step takes the card.
        if not (
            is_dynamo_compiling()
            or _len_torch_dispatch_stack()
            or _are_functorch_transforms_active()
            or _is_tracing()
            or forward_ad._current_level >= 0
        ):
            recording = is_grad_enabled()
            for index, optional in self._positions:
                tensor = arguments[index]
                if type(tensor) not in PLAIN_TYPES:
                    if not optional or tensor is not None:
                        break
                elif recording and tensor.requires_grad:
                    break
            else:
                if not arguments[0].is_meta:
                    if _is_any_autocast_enabled():
                        arguments = self._cast(arguments)
                    return self._forward(*arguments, False)
        return self._dispatch(arguments)

    def _dispatch(self, arguments: tuple[Any, ...]) -> list[Tensor]:
        # The dispatcher would answer this mistake with a RuntimeError.
        for name, (index, optional) in zip(self._definition.tensors, self._positions, strict=True):
            if not optional or arguments[index] is not None:
                check_is_tensor(name, arguments[index])
        return self._operator(*arguments, False)

    def _cast_and_call(self, function: Pass, *arguments: Any) -> list[Tensor]:
        return _without_autocast(function, *self._cast(arguments))

    def _cast(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Autocast changes no call that is valid without it. Autograd records the casts."""
        for index, dtype in self._fixed:
            if arguments[index] is not None and arguments[index].dtype is not dtype:
                arguments = _with_cast(arguments, (index,), dtype)
        for index in self._alike[1:]:
            if arguments[index].dtype is not arguments[self._alike[0]].dtype:
                return _with_cast(arguments, self._alike, None)
        return arguments

    def _gradients(self, grads: list[Tensor | None], saved: list[Tensor], *arguments: Any) -> list[Tensor]:
        tensors = (arguments[index] for index in self._definition.differentiable(arguments))
        return [dense_like(tensor) for tensor in tensors]


def _define(name: str, arguments: str, function: Pass, shapes: Pass) -> Any:
    _library.define(f"{name}({arguments}) -> Tensor[]", tags=torch.Tag.pt2_compliant_tag)  # type: ignore[no-untyped-call]
    operator = getattr(torch.ops.tile_ops, name).default
    _implement(operator, ["CompositeExplicitAutograd"], function)
    torch.library.register_fake(f"tile_ops::{name}", shapes, lib=_library)
    return operator


def _implement(operator: Any, keys: Iterable[str], function: Pass) -> None:
    for key in keys:
        _library.impl(operator, function, key)  # type: ignore[no-untyped-call]


def _with_cast(arguments: tuple[Any, ...], indices: Iterable[int], dtype: torch.dtype | None) -> tuple[Any, ...]:
    """fp64 stays, as in PyTorch, and so does every tensor of a device that autocast is not on for."""
    cast, device_type = list(arguments), _autocast_type(arguments[0].device)
    if device_type and torch.is_autocast_enabled(device_type):
        for index in indices:
            if cast[index].dtype in FLOAT_DTYPES:
                cast[index] = cast[index].to(dtype=dtype or torch.get_autocast_dtype(device_type))
    return tuple(cast)


@cache
def _autocast_type(device: torch.device) -> str | None:
    return device.type if torch.amp.is_autocast_available(device.type) else None


def _without_autocast(function: Pass, *arguments: Any) -> list[Tensor]:
    """A backward may call torch's matrix products, whose dtypes it has chosen itself."""
    with _DisableAutocast():
        return function(*arguments)
