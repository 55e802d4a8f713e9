"""RWKV's sparse vector-matrix product, for decoding."""

import torch
from torch import Tensor

from tile_ops.checks import ALIGNMENT_BYTES, FLOAT_DTYPES, addressable, by_token, check_any_layout, kernel_dtype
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
    num_rows, columns = matrix
    if num_rows != shape[-1] or v.dtype is not k.dtype or v.device != device or v.layout is not torch.strided:
        check_any_layout("v", v, k.dtype, (shape[-1], columns), device)
    return dtype, device, shape, columns


def _forward(k: Tensor, v: Tensor, save: bool) -> list[Tensor]:
    """A decoding step takes the host longer than the card, so one dense vector meets as few calls as can be."""
    dtype, device, shape, columns = _check(k, v)
    kernels = MM_SPARSITY.on(device)
    if 0 in shape or not columns:
        return [k.new_zeros((*shape[:-1], columns))]
    if len(shape) > 1:
        return [_many_vectors(kernels, k, v, dtype)]
    if not (k.is_contiguous() and v.is_contiguous()) or (k.data_ptr() | v.data_ptr()) % ALIGNMENT_BYTES:
        k, (kernels, (v,)) = addressable(k), kernels.reading(v)
    # This reads its arguments more quickly than `new_empty`.
    output = k.new_empty_strided((columns,), (1,))
    # Ascend cores meet only in global memory.
    if "num_partials" in kernels.schedule.__dict__:
        partials = k.new_empty((kernels.schedule.num_partials(len(k), kernels.cores), columns), dtype=torch.float32)
        kernels.specialize(columns, dtype).launch(k, v, output, partials)
    else:
        kernels.specialize(columns, dtype).launch(k, v, output)
    return [output]


def _many_vectors(kernels: DeviceKernels, k: Tensor, v: Tensor, dtype: str) -> Tensor:
    columns = v.shape[1]
    output = k.new_empty(size=(*k.shape[:-1], columns))
    if hasattr(kernels.schedule, "TAKES_MANY_VECTORS"):
        kernels, inputs = kernels.reading(by_token(k, 1), v)
        kernels.specialize(columns, dtype, True).launch(*inputs, by_token(output, 1))
    else:
        # If `v` needs a copy, one serves all vectors.
        _, (v,) = kernels.reading(v)
        torch.stack([_forward(vector, v, False)[0] for vector in by_token(k, 1)], out=by_token(output, 1))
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
