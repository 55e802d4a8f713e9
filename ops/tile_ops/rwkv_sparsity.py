"""RWKV's sparse vector-matrix product, for decoding."""

import torch
from torch import Tensor

from tile_ops.checks import FLOAT_DTYPES, addressable, are_addressable, by_token, check_any_layout, kernel_dtype
from tile_ops.entry import Definition, Entry
from tile_ops.runtime.operator import DeviceKernels, Operator

MM_SPARSITY = Operator("rwkv_mm_sparsity")


def rwkv_mm_sparsity(k: Tensor, v: Tensor) -> Tensor:
    """Return `k @ v` for `k` of `(..., K)` and `v` of `(K, N)`, both fp16, bf16 or fp32; differentiable once in both.

    A row of `v` whose `k` is zero is not read, so a NaN or an infinity there does not reach the result.
    """
    return _ENTRY.call(k, v)[0]


def _check(k: Tensor, v: Tensor) -> tuple[str, torch.device, torch.Size, int]:
    """Return the dtype's name, the device, the shape of `k`, and `N`."""
    dtype, device, shape, matrix = kernel_dtype("k", k, FLOAT_DTYPES), k.device, k.shape, v.shape
    if not shape:
        raise ValueError("k must have shape (..., K), got ()")
    if len(matrix) != 2:
        raise ValueError(f"v must have shape (K, N), got {tuple(matrix)}")
    columns = matrix[1]
    check_any_layout("v", v, k.dtype, (shape[-1], columns), device)
    return dtype, device, shape, columns


def _forward(k: Tensor, v: Tensor, save: bool) -> list[Tensor]:
    dtype, device, shape, columns = _check(k, v)
    kernels = MM_SPARSITY.on(device)
    if 0 in shape or not columns:
        return [k.new_zeros((*shape[:-1], columns))]
    if len(shape) == 1:
        if not are_addressable((k, v)):
            kernels, (v,) = kernels.reading(v)
            k = addressable(k)
        return [_one_vector(kernels, k, v, columns, dtype)]
    output = k.new_empty(size=(*shape[:-1], columns))
    if "TAKES_MANY_VECTORS" in vars(kernels.schedule):
        kernels, (k, v) = kernels.reading(by_token(k, 1), v)
        kernels.specialize(columns, dtype, True).launch(k, v, by_token(output, 1))
    else:
        kernels, (v,) = kernels.reading(v)
        products = [_one_vector(kernels, addressable(vector), v, columns, dtype) for vector in by_token(k, 1)]
        torch.stack(products, out=by_token(output, 1))
    return [output]


def _one_vector(kernels: DeviceKernels, k: Tensor, v: Tensor, columns: int, dtype: str) -> Tensor:
    output = k.new_empty(size=(columns,))
    # Ascend cores meet only in global memory.
    if count_partials := kernels.schedule.__dict__.get("num_partials"):
        partials = k.new_empty(size=(count_partials(len(k), kernels.cores), columns), dtype=torch.float32)
        kernels.specialize(columns, dtype).launch(k, v, output, partials)
    else:
        kernels.specialize(columns, dtype).launch(k, v, output)
    return output


def _shapes(k: Tensor, v: Tensor, save: bool) -> list[Tensor]:
    _, _, shape, columns = _check(k, v)
    return [k.new_empty((*shape[:-1], columns))]


def _backward(grads: list[Tensor], saved: list[Tensor], k: Tensor, v: Tensor) -> list[Tensor]:
    """Both gradients are dense, whatever zeros `k` has, so they are plain matrix products."""
    grad_out = by_token(grads[0], 1)
    return [(grad_out @ v.T).view(k.shape), by_token(k, 1).T @ grad_out]


_ENTRY = Entry(
    Definition(
        name="rwkv_mm_sparsity",
        arguments="Tensor k, Tensor v",
        forward=_forward,
        shapes=_shapes,
        backward=_backward,
        autocast={"k": None, "v": None},
        batched=("k",),
        shared=("v",),
    )
)
