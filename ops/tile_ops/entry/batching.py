"""`vmap`: the mapped axis becomes one more leading axis where it can, and a loop where it cannot."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tile_ops.entry.definition import Definition, Pass

Mapped = tuple[list[Tensor], int]


def map_forward(definition: Definition, forward: Pass, info: Any, axes: Sequence[Any], *arguments: Any) -> Mapped:
    others = [(name, index) for name, index in definition.given(arguments) if name not in definition.batched]
    # What is saved must suit the backward, which is a loop if there are others.
    save = arguments[-1]
    if any(save or name not in definition.shared or axes[index] is not None for name, index in others):
        return _loop(forward, info.batch_size, axes, arguments)
    leading = list(arguments)
    for name in definition.batched:
        index = definition.tensors[name]
        leading[index] = _lead(arguments[index], axes[index], info.batch_size)
    return forward(*leading), 0


def map_backward(definition: Definition, backward: Pass, info: Any, axes: Sequence[Any], *arguments: Any) -> Mapped:
    # One launch would sum a shared tensor's gradient over the items.
    if any(name not in definition.batched for name, _ in definition.given(arguments[2:])):
        return _loop(backward, info.batch_size, axes, arguments)
    return backward(*_each(_lead, arguments, axes, info.batch_size)), 0


def _loop(function: Pass, size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> Mapped:
    # With no items, one of zeros gives the results' shapes.
    items = [function(*_each(_item, arguments, axes, index)) for index in range(max(size, 1))]
    return [torch.stack(results)[:size] for results in zip(*items, strict=True)], 0


def _each(change: Callable[[Any, Any, int], Any], values: Sequence[Any], axes: Sequence[Any], number: int) -> list[Any]:
    return [
        _each(change, value, axis, number) if isinstance(value, list) else change(value, axis, number)
        for value, axis in zip(values, axes, strict=True)
    ]


def _lead(value: Any, axis: int | None, size: int) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.expand(size, *value.shape) if axis is None else value.movedim(axis, 0)


def _item(value: Any, axis: int | None, index: int) -> Any:
    if axis is None:
        return value
    items = value.movedim(axis, 0)
    return items[index] if len(items) else items.new_zeros(items.shape[1:])
