"""Finds what a suite has given to a call, which a `Case` does not list, and puts it back as it was."""

import copy
import functools
import hashlib
import inspect
import random
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from perf_history.measure.suites.case import Case
from perf_history.measure.suites.forms import Outputs, as_integers_if_packed
from perf_history.measure.suites.outputs import on_oracles_device, widened

# Enough for a model's layers, and an end to walking whatever else a closure holds.
_MOST_OBJECTS = 20_000
# A prime number of words, so that a tensor's own rows and columns lie across the table's.
_DIGEST_ROW_BYTES = 4 * 4099


class State:
    """A case's tensors with their gradients, and its random generators and optimisers, as they are now."""

    def __init__(self, case: Case) -> None:
        import numpy as np
        import torch

        objects = dict(_objects_of(case))
        self.tensors = _tensors_among(objects.items())
        self.initial = {path: tensor.detach().clone() for path, tensor in self.tensors.items()}
        held = {id(value): path.split(".")[2:] for path, value in _objects_in(oracle=case.expected)}
        self.inputs = [path for path in self.tensors if id(objects[path]) in held]
        # Held alone or in a list. Of a layer or a dict, the oracle may read only a part.
        self.direct_inputs = [path for path in self.inputs if all(map(str.isdigit, held[id(objects[path])]))]
        self.accumulators: set[str] = set()  # the blank tensors that `restore` has found changed
        self._blank: dict[str, bool] = {}
        found = [torch.default_generator, *objects.values()]
        for kind in {tensor.device.type for tensor in self.tensors.values()}:
            found += getattr(getattr(torch, kind, None), "default_generators", ())
        self._undo: list[Callable[[], object]] = []
        for value in found:
            if isinstance(value, torch.Generator | np.random.RandomState):
                saved: Any = value.get_state()
                self._undo.append(functools.partial(value.set_state, saved))
            elif type(value) is random.Random:
                self._undo.append(functools.partial(value.setstate, value.getstate()))
            elif isinstance(value, np.random.Generator):
                self._keep(value.bit_generator, "state")
            elif isinstance(value, torch.optim.Optimizer):
                self._keep(value, "state", "param_groups")
            elif isinstance(value, torch.Tensor) and value.is_leaf and value.requires_grad:
                self._keep(value, "grad")

    def has_changed(self, path: str) -> bool:
        return not same_bits(self.tensors[path], self.initial[path])

    def is_blank(self, path: str) -> bool:
        """Zeros or infinities may be an accumulator, which the call itself must clear. A parameter is none."""
        if path not in self._blank:
            initial = self.initial[path]
            is_blank = not bytes_of(initial).any() or (path not in self.inputs and _is_infinite(initial))
            self._blank[path] = is_blank and not self.tensors[path].requires_grad
        return self._blank[path]

    def admit_inputs(self) -> bool:
        """From now on, the accumulators that the oracle holds are restored. Says whether there are any."""
        held = self.accumulators.intersection(self.inputs)
        self._blank |= dict.fromkeys(held, False)
        self.accumulators -= held
        return bool(held)

    def restore(self, *, blanks: Container[str] = ()) -> None:
        """Of the blank tensors, only those that are named."""
        for path, initial in self.initial.items():
            if not self.has_changed(path):
                continue
            if path not in blanks and self.is_blank(path):
                self.accumulators.add(path)
            elif (tensor := self.tensors[path]).shape == initial.shape:
                assign(tensor, initial)
            else:
                tensor.data = initial.clone()
        for undo in self._undo:
            undo()

    def clear(self) -> None:
        self.restore(blanks=self.tensors)

    def _keep(self, owner: object, *names: str) -> None:
        """Tensors in these attributes stay the same objects: a view or a CUDA graph may share their memory."""
        values = {name: getattr(owner, name) for name in names}
        tensors = _tensors_among(_objects_in(**values)).values()
        same = {id(one): one for one in tensors}
        # `restore` sees to the parameters.
        contents = [(one, one.detach().clone()) for one in tensors if not one.requires_grad]
        kept = copy.deepcopy(values, dict(same))

        def undo() -> None:
            for tensor, content in contents:
                assign(tensor, content)
            for name, value in copy.deepcopy(kept, dict(same)).items():
                setattr(owner, name, value)

        self._undo.append(undo)


def tensors_of(case: Case) -> dict[str, Any]:
    """By the path that leads to each. A numpy array is seen as a tensor in the same memory."""
    return _tensors_among(_objects_of(case))


def name_in_suite(path: str) -> str:
    return path.partition(".")[2]


def bytes_of(tensor: Any) -> Any:
    import torch

    flat = tensor.detach().resolve_conj().resolve_neg().flatten().contiguous()
    # `contiguous` leaves any stride to a tensor of one element or none.
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)


def same_bits(first: Any, second: Any) -> bool:
    import torch

    if first.shape != second.shape:
        return False
    both = bytes_of(first), bytes_of(second)
    # A card compares words several times as fast as bytes.
    is_aligned = all(len(one) and len(one) % 4 == one.storage_offset() % 4 == 0 for one in both)
    return torch.equal(*(one.view(torch.int32) if is_aligned else one for one in both))


def digest_of(outputs: Outputs) -> str:
    """Of the sums of the rows and the columns of their bits: a card sums a gigabyte faster than it sends one."""
    import torch

    kinds = [(place, None if one is None else (one.shape, one.dtype)) for place, one in outputs.items()]
    digest = hashlib.sha256(repr(kinds).encode())
    for output in (one for one in outputs.values() if one is not None):
        data = bytes_of(on_oracles_device(output))
        data = data.clone() if data.storage_offset() % 4 else data
        rest = len(data) % _DIGEST_ROW_BYTES
        table = data[: len(data) - rest].view(torch.int32).view(-1, _DIGEST_ROW_BYTES // 4).long()
        for part in table.sum(0), table.sum(1), data[len(data) - rest :]:
            digest.update(part.cpu().numpy().tobytes())
    return digest.hexdigest()


def assign(tensor: Any, content: Any, *, unseen: bool = False) -> None:
    """As a caller would, so that whatever watches the tensor's version sees it; or `unseen`, as a kernel would."""
    import torch

    # Autograd would refuse a backward whose graph was built before the change.
    target = tensor.data if unseen or tensor.requires_grad else tensor
    # An expanded tensor has one element for all along such an axis.
    index = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())
    with torch.inference_mode(tensor.is_inference()):
        target[index].copy_(content.detach()[index])


def _is_infinite(tensor: Any) -> bool:
    """Its first element nearly always tells."""
    parts = tensor[(0,) * tensor.dim()], tensor
    return bool(tensor.is_floating_point() and all(widened(part).isinf().all() for part in parts))


def _tensors_among(objects: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    import numpy as np
    import torch

    found = {}
    for path, value in objects:
        if isinstance(value, np.ndarray) and value.flags.writeable:
            with suppress(TypeError, ValueError):  # a type or strides that torch lacks
                found[path] = torch.from_numpy(value)
        elif (
            isinstance(value, torch.Tensor)
            and not torch.nn.parameter.is_lazy(value)
            and value.layout == torch.strided
            and not (value.is_meta or value.is_nested or value.is_quantized)
        ):
            found[path] = as_integers_if_packed(value)
    return found


def _objects_of(case: Case) -> Iterator[tuple[str, Any]]:
    return _objects_in(call=case.call, outputs=case.outputs, oracle=case.expected)


def _objects_in(**roots: object) -> Iterator[tuple[str, Any]]:
    """Those in closures, containers and attributes. What a module or a class holds is left out."""
    import torch

    pending = deque(roots.items())
    seen: dict[int, object] = {}  # holds each object, so that its id stays its own
    while pending and len(seen) < _MOST_OBJECTS:
        path, value = pending.popleft()
        if id(value) in seen or inspect.ismodule(value) or inspect.isclass(value):
            continue
        seen[id(value)] = value
        yield path, value
        if not isinstance(value, torch.Tensor):
            pending.extend((f"{path}.{name}", part) for name, part in _parts(value))


def _parts(value: Any) -> Iterator[tuple[object, object]]:
    if inspect.isfunction(value):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                yield name, cell.cell_contents
        yield from enumerate(value.__defaults__ or ())
        yield from (value.__kwdefaults__ or {}).items()
    elif inspect.ismethod(value):
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield from (("func", value.func), *enumerate(value.args), *value.keywords.items())
    elif isinstance(value, Mapping | list | tuple | deque):
        yield from value.items() if isinstance(value, Mapping) else enumerate(value)
    else:
        yield from getattr(value, "__dict__", {}).items()
        for slot in (slot for kind in type(value).__mro__ if "__slots__" in vars(kind) for slot in vars(kind).values()):
            if inspect.ismemberdescriptor(slot):
                with suppress(AttributeError):  # not assigned yet
                    yield slot.__name__, slot.__get__(value)
