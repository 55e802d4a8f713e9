"""Finds the tensors that a suite has given to a call, which a `Case` does not list."""

import functools
import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

# Enough for a model's layers, and an end to walking whatever else a closure holds.
_MOST_OBJECTS = 20_000


def tensors_in(**roots: object) -> dict[str, Any]:
    """Those in closures, containers and attributes, by the path that leads to each. Modules' own are left out."""
    import torch

    found, pending = {}, deque(roots.items())
    seen: dict[int, object] = {}  # holds each object, so that its id stays its own
    while pending and len(seen) < _MOST_OBJECTS:
        path, value = pending.popleft()
        if id(value) in seen or inspect.ismodule(value) or inspect.isclass(value):
            continue
        seen[id(value)] = value
        if not isinstance(value, torch.Tensor):
            pending.extend((f"{path}.{name}", part) for name, part in _parts(value))
        elif value.layout == torch.strided and not (value.is_meta or value.is_nested or value.is_quantized):
            found[path] = value
    return found


def same_bits(first: Any, second: Any) -> bool:
    import torch

    first, second = (one.detach().resolve_conj().resolve_neg().flatten().contiguous() for one in (first, second))
    return bool(torch.equal(first.view(torch.uint8), second.view(torch.uint8)))


def assign(tensor: Any, content: Any) -> None:
    """As a caller would, so that whatever watches the tensor's version sees it."""
    import torch

    # Autograd would refuse a backward whose graph was built before the change.
    target = tensor.data if tensor.requires_grad else tensor
    # An expanded tensor has one element for all along such an axis.
    index = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())
    with torch.inference_mode(tensor.is_inference()):
        target[index].copy_(content[index])


def _parts(value: Any) -> Iterator[tuple[object, object]]:
    if inspect.isfunction(value):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                yield name, cell.cell_contents
        yield from enumerate(value.__defaults__ or ())
    elif inspect.ismethod(value):
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield from (("func", value.func), *enumerate(value.args), *value.keywords.items())
    elif isinstance(value, Mapping | list | tuple):
        yield from value.items() if isinstance(value, Mapping) else enumerate(value)
    else:
        yield from getattr(value, "__dict__", {}).items()
