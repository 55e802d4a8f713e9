"""Checks arrays by the rules of the PyTorch functions, which get meta tensors of the same shapes and dtypes."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
import torch
from torch import Tensor


def as_meta(name: str, array: object) -> Tensor:
    if not isinstance(array, jax.Array | np.ndarray):
        raise TypeError(f"{name} must be a JAX or NumPy array, got {type(array).__module__}.{type(array).__name__}")
    # What JAX makes of it: unless 64-bit types are enabled, NumPy's fp64 becomes fp32.
    dtype = getattr(torch, jax.dtypes.canonicalize_dtype(array.dtype).name, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"{name} must hold floats or integers, got dtype {array.dtype}")
    return torch.empty(array.shape, dtype=dtype, device="meta")


@contextmanager
def with_plain_dtype_names() -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise TypeError(str(error).replace("torch.", "")) from None
