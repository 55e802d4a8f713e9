"""Turns whatever a call or an oracle returns into plain tensors."""

import dataclasses
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

# The positions and keys that lead to an output.
Place = tuple[object, ...]
Outputs = dict[Place, Any]


def outputs_in(result: Any) -> Outputs:
    """A lone output is number 0. None stays None."""
    return {place or (0,): part for place, part in _leaves((), result)}


def name_of(place: Place) -> str:
    return ".".join(map(str, place))


def is_named(place: Place) -> bool:
    return any(isinstance(key, str) for key in place)


def as_integers_if_packed(tensor: Any) -> Any:
    """Torch can neither convert nor compare these types, nor copy them to other strides."""
    import torch

    if not str(tensor.dtype).startswith(("torch.bits", "torch.float4")):
        return tensor
    return tensor.view(torch.uint8 if tensor.element_size() == 1 else torch.int16)


def _leaves(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    if (members := _members(value)) is None:
        yield place, None if value is None else _as_tensor(place, value)
    for key, member in members or ():
        yield from _leaves((*place, key), member)


def _members(value: Any) -> list[tuple[object, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, tuple | list) and not _is_list_of_numbers(value):
        return list(enumerate(value))
    return list(enumerate(value.unbind())) if getattr(value, "is_nested", False) else None


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, numbers.Number) for one in value)


def _as_tensor(place: Place, value: Any) -> Any:
    import numpy as np
    import torch

    if isinstance(value, torch.Tensor):
        if value.is_meta:
            raise TypeError(f"output {name_of(place or (0,))} is a meta tensor, which has no values to compare")
        tensor = value.dequantize() if value.is_quantized else value.to_dense()
    elif isinstance(value, np.ndarray | np.generic | numbers.Number | list):
        array = np.array(value, order="C")
        if array.dtype.kind not in "biufc":
            raise _unreadable(place, f"{type(value).__name__} of numpy's type {array.dtype}")
        # By its name, since numpy has two 64-bit types of each sign and either order of bytes.
        tensor = torch.from_numpy(array.astype(array.dtype.name))
    elif hasattr(value, "__dlpack__"):
        tensor = torch.utils.dlpack.from_dlpack(value)
    else:
        raise _unreadable(place, type(value).__name__)
    return as_integers_if_packed(tensor)


def _unreadable(place: Place, kind: str) -> TypeError:
    return TypeError(
        f"output {name_of(place or (0,))} is a {kind}, which cannot be compared. "
        "Let `expected` and `outputs` give tensors, arrays or numbers"
    )
