"""Argument checks that every operator shares. They run on each call, so messages are built only on failure."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real

import torch
from torch import Tensor

# The widest load that a kernel issues.
ALIGNMENT_BYTES = 16
# As TileLang names them.
FLOAT_DTYPES = {torch.float16: "float16", torch.bfloat16: "bfloat16", torch.float32: "float32"}

# `check_tensor` for a low-level function, or `check_any_layout` for an entry that a model calls.
Check = Callable[[str, Tensor, torch.dtype, tuple[int, ...], torch.device], object]


def check_is_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")


def check_tensor(name: str, tensor: Tensor, dtype: torch.dtype, shape: tuple[int, ...], device: torch.device) -> int:
    """Require a tensor that a kernel can address as one dense, aligned block; return its address."""
    try:
        if tensor.dtype is dtype and tensor.shape == shape and tensor.device == device and tensor.is_contiguous():
            address = tensor.data_ptr()
            if not address % ALIGNMENT_BYTES:
                return address
    except (AttributeError, RuntimeError):
        pass  # not a tensor, or one of another layout
    raise _mistake(name, tensor, dtype, shape, device)


def check_any_layout(
    name: str, tensor: Tensor, dtype: torch.dtype, shape: tuple[int, ...], device: torch.device
) -> None:
    """Require all that `check_tensor` does but strides and an address, which a traced tensor does not have."""
    try:
        if (
            tensor.dtype is dtype
            and tensor.shape == shape
            and tensor.device == device
            and tensor.layout is torch.strided
        ):
            return
    except AttributeError:
        pass  # not a tensor
    raise _mistake(name, tensor, dtype, shape, device)


def _mistake(name: str, tensor: Tensor, dtype: torch.dtype, shape: tuple[int, ...], device: torch.device) -> Exception:
    check_is_tensor(name, tensor)
    if tensor.dtype is not dtype:
        return TypeError(f"{name} must have dtype {dtype}, got {tensor.dtype}")
    if tensor.layout is not torch.strided:
        return TypeError(f"{name} must be a dense tensor, got layout {tensor.layout}")
    if tensor.shape != shape:
        return ValueError(f"{name} must have shape {tuple(shape)}, got {tuple(tensor.shape)}")
    if tensor.device != device:
        return ValueError(f"{name} must be on {device} like the first argument, got {tensor.device}")
    if not tensor.is_contiguous():
        return ValueError(f"{name} must be contiguous, got strides {tensor.stride()}; call .contiguous() on it")
    return ValueError(
        f"{name} must be aligned to {ALIGNMENT_BYTES} bytes, got an address {tensor.data_ptr() % ALIGNMENT_BYTES} "
        "bytes past a boundary; call .clone() on it"
    )


def kernel_dtype(name: str, tensor: Tensor, allowed: Mapping[torch.dtype, str]) -> str:
    """Return TileLang's name for the dtype of a dense tensor, which must be one of `allowed`."""
    try:
        if tensor.layout is torch.strided:
            return allowed[tensor.dtype]
    except (AttributeError, KeyError):
        pass  # not a tensor, or one of another dtype
    check_is_tensor(name, tensor)
    if tensor.dtype not in allowed:
        raise TypeError(f"{name} must have dtype {' or '.join(map(str, allowed))}, got {tensor.dtype}")
    raise _mistake(name, tensor, tensor.dtype, tensor.shape, tensor.device)


def addressable(tensor: Tensor) -> Tensor:
    """Return the tensor if it is one dense, aligned block, or else a copy that is."""
    if tensor.is_contiguous() and not tensor.data_ptr() % ALIGNMENT_BYTES:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def are_addressable(tensors: Iterable[Tensor]) -> bool:
    for tensor in tensors:  # noqa: SIM110 (a generator costs the host more than these tests)
        if not tensor.is_contiguous() or tensor.data_ptr() % ALIGNMENT_BYTES:
            return False
    return True


def dense_like(tensor: Tensor) -> Tensor:
    """An empty tensor for a kernel to fill. `empty_like` alone would keep the order of a transposed tensor's axes."""
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def has_aligned_rows(tensor: Tensor) -> bool:
    """Whether the last axis is dense, and every row starts on a boundary."""
    *strides, last = tensor.stride()
    return last == 1 and not math.gcd(tensor.data_ptr(), math.gcd(*strides) * tensor.itemsize) % ALIGNMENT_BYTES


def by_token(tensor: Tensor, trailing_axes: int) -> Tensor:
    """Give a tensor one leading axis, by a view if its strides allow. Even a view costs the host microseconds."""
    leading_axes = tensor.ndim - trailing_axes
    if leading_axes == 1:
        return tensor
    return tensor.flatten(0, leading_axes - 1) if leading_axes else tensor.unsqueeze(0)


def check_no_overlap(name: str, start: int, size: int, *others: tuple[str, int, int]) -> None:
    """Require that a tensor that is written shares no byte with the others, each a name, an address and a size."""
    end = start + size
    for other_name, other_start, other_size in others:
        if other_start < end and start < other_start + other_size and other_size:
            raise ValueError(f"{name} is written, so it must not share memory with {other_name}, but the two overlap")


def non_negative_float(name: str, value: float) -> float:
    number = value if type(value) is float else _as_float(name, value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, got {value}")
    return number


def positive_float(name: str, value: float) -> float:
    number = value if type(value) is float else _as_float(name, value)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be finite and above 0, got {value}")
    return number


def _as_float(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a real number, got {type(value).__name__}")
    return float(value)
