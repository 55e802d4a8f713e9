"""Tensors of device type `npu`, each around a tensor on the CPU."""

import os
import weakref

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _chip

# Only the harness's own buffers are larger. Their memory is never touched, so they cost nothing.
_LARGEST_COMPUTED_BYTES = 64 << 20
aten = torch.ops.aten


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        _chip.initialize()
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device="npu:0", **layout)
        tensor.host = host
        return tensor

    def __repr__(self):
        return f"npu:{self.host!r}"

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if operator is not aten.copy_.default and any(tensor.is_cpu and tensor.dim() for tensor in tensors):
            raise RuntimeError(f"{operator}: expected all tensors to be on the same device")
        leaves_the_card = kwargs.get("device") == torch.device("cpu")
        if "device" in kwargs:
            kwargs["device"] = "cpu"
        host_args, host_kwargs = tree_map_only(cls, lambda tensor: tensor.host, (args, kwargs))
        read = [tensor.host for tensor in tensors if isinstance(tensor, cls)]
        result = _compute(operator, host_args, host_kwargs, read)
        if operator is aten._to_copy.default and not leaves_the_card and os.environ.get("INF_NAN_MODE_FORCE_DISABLE"):
            result = result.nan_to_num()
        if leaves_the_card:
            return result
        if operator.is_view:
            return tree_map_only(torch.Tensor, cls, result)
        if operator._schema.is_mutable:
            result = kwargs.get("out", args[0])
        else:
            result = tree_map_only(torch.Tensor, _allocated, result)
            read += [leaf.host for leaf in tree_leaves(result) if isinstance(leaf, cls)]
        name = operator.overloadpacket.__name__
        # Copies go to a DMA engine, which the kernel table leaves out.
        if "empty" not in name and name != "copy_":
            _chip.launch(f"aclnn_{name}", read)
        return result


def _compute(operator, args, kwargs, inputs):
    if operator.is_view or "empty" in operator.name() or all(x.nbytes <= _LARGEST_COMPUTED_BYTES for x in inputs):
        return operator(*args, **kwargs)
    if operator is aten.sum.dim_IntList:
        return torch.empty(len(args[0]))
    if not operator._schema.is_mutable:
        raise NotImplementedError(f"the double cannot run {operator} on so large a tensor")
    return None


def _allocated(host):
    # The real one does the same, with a warning.
    host = host.float() if host.dtype == torch.float64 else host
    _chip.allocate(host.nbytes)
    weakref.finalize(host.untyped_storage(), _chip.allocate, -host.nbytes)
    return NpuTensor(host)


_library = torch.library.Library("aten", "IMPL", "PrivateUse1")
_library.impl("empty.memory_format", lambda size, dtype=None, **_: _allocated(torch.empty(size, dtype=dtype)))
_library.impl(
    "empty_strided", lambda size, stride, dtype=None, **_: _allocated(torch.empty_strided(size, stride, dtype=dtype))
)
