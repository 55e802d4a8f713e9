"""Inputs whose rows lie apart, as `chunk` leaves them."""

from typing import Any

import tilelang.language as T


def input_rows(name: str, shape: tuple[Any, ...], dtype: str, strided: bool) -> Any:
    """The type of a tensor that is read. With `strided`, each stride but the last is a run-time value.

    The wrapper sees to it that every row starts on a 16-byte boundary. `name` differs for each tensor of a kernel.
    """
    if not strided:
        return T.Tensor(shape, dtype)
    strides = [T.dynamic(f"{name}_stride_{axis}", "int64") for axis in range(len(shape) - 1)]
    return T.StridedTensor(shape, (*strides, 1), dtype)
