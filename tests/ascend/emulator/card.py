"""An emulated card behind `tile_ops`.

The Ascend backend, TileLang's host entry and its argument packing all run as they would on the chip. Only torch_npu,
CANN's compiler and CANN's runtime are replaced, and only within this process.
"""

import ctypes
import os
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import tvm_ffi
from tilelang.ascend import torch_exchange
from tilelang.contrib import bisheng
from torch.utils.dlpack import to_dlpack

from tests.ascend.emulator import compiler
from tile_ops.runtime import ascend, operator

# DLPack's device type for the tensors of torch_npu, and where a `DLTensor` holds it.
EXTENSION_DEVICE, DEVICE_TYPE_OFFSET = 12, 8
# `torch.device("npu")` exists only with torch_npu.
DEVICE = SimpleNamespace(type="npu", index=0)

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Region(ctypes.Structure):
    """A tensor that a kernel may touch, and what the kernel copied from and to it. Sizes are in bytes."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("start", "bytes", "read", "written", "copies", "smallest_copy", "read_into_l2")
    ]


class Card:
    """Made once in a process, since TileLang binds to the first runtime that it finds."""

    def __init__(self, folder):
        _refuse_measuring_process()
        self._home = Path(folder)
        self._model_path = self._home / "lib64" / "libascendcl.so"
        compiler.build_model(self._model_path)
        self._model = ctypes.CDLL(str(self._model_path))
        self._kernels = {}
        self._binaries = {}
        # Of the last launch: one region for each tensor, in the order of the arguments, its cores and its stream.
        self.regions = []
        self.blocks = self.stream = None

    @contextmanager
    def behind_tile_ops(self, cores):
        """Run the Ascend schedules for every operator that is called on CPU tensors."""

        def on(wanted, device):
            key = wanted.name, cores, os.environ.get(ascend.CORE_CAP_VARIABLE)
            if key not in self._kernels:
                backend = _Backend(self, cores)
                self._kernels[key] = operator.DeviceKernels(wanted.name, *wanted._schedules["npu"], backend, DEVICE)
            return self._kernels[key]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(operator.Operator, "on", on)
            # Nothing built for the host may be stored where a real card would look.
            patch.setenv("TILELANG_DISABLE_CACHE", "1")
            yield self

    @contextmanager
    def skipping_all_but_the_last_core(self):
        switch = ctypes.c_bool.in_dll(self._model, "emulator_runs_last_core_only")
        switch.value = True
        try:
            yield
        finally:
            switch.value = False

    def build(self, program, folder, edit=lambda source: source):
        """Build a TileLang program into `folder`, after `edit` has changed its generated source."""
        backend = _Backend(self, cores=1, edit=edit)
        backend.build(program, backend.target(DEVICE), folder)

    def compile(self, program, edit=lambda source: source):
        """Return a function that launches a TileLang program on CPU tensors."""
        with tempfile.TemporaryDirectory() as folder:
            self.build(program, Path(folder), edit)
            return _Backend(self, cores=1).load(Path(folder), DEVICE)

    def build_binary(self, source):
        if source not in self._binaries:
            self._binaries[source] = compiler.build_kernel(source, self._model_path)
        return self._binaries[source]

    @contextmanager
    def launching(self, *tensors):
        """Let TileLang find the model, and its kernels touch these tensors."""
        _refuse_measuring_process()
        self.regions = (Region * len(tensors))(*(Region(tensor.data_ptr(), tensor.nbytes) for tensor in tensors))
        self._model.emulator_set_regions(self.regions, len(tensors))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ASCEND_HOME_PATH", str(self._home))
            yield
        self.blocks = ctypes.c_int64.in_dll(self._model, "block_idx").value
        self.stream = ctypes.c_void_p.in_dll(self._model, "emulator_last_stream").value


class _Backend:
    """Calls the real Ascend backend, with the stand-ins in place meanwhile."""

    def __init__(self, card, cores, edit=lambda source: source):
        self._card, self._edit = card, edit
        self._properties = SimpleNamespace(name="Ascend950 (emulated)", vector_core_num=cores)

    def __getattr__(self, name):
        def call(*arguments):
            with self._stand_ins():
                return getattr(ascend, name)(*arguments)

        return call

    def load(self, folder, device):
        with self._stand_ins():
            entry = ascend.load(folder, device)

        def launch(*arguments):
            with self._card.launching(*filter(torch.is_tensor, arguments)):
                entry(*(tvm_ffi.from_dlpack(as_npu_capsule(x)) if torch.is_tensor(x) else x for x in arguments))

        return launch

    @contextmanager
    def _stand_ins(self):
        npu = SimpleNamespace(get_device_properties=lambda index: self._properties, device_count=lambda: 1)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TILELANG_DISABLE_CACHE", "1")
            patch.setattr(torch, "npu", npu, raising=False)
            patch.setattr(torch_exchange, "install_torch_npu_stream_exchange", lambda: None)
            patch.setattr(bisheng, "find_bisheng_path", compiler.compiler)
            patch.setattr(bisheng, "get_bisheng_version", lambda: "emulator")
            patch.setattr(bisheng, "compile_ascend", lambda source, **_: self._card.build_binary(self._edit(source)))
            yield


def has_real_runtime():
    """TileLang would launch through that, and not through the model."""
    try:
        ctypes.CDLL("libascendcl.so")
    except OSError:
        return False
    return True


def as_npu_capsule(tensor):
    capsule = to_dlpack(tensor.detach())
    ctypes.c_int32.from_address(_capsule_pointer(capsule, b"dltensor") + DEVICE_TYPE_OFFSET).value = EXTENSION_DEVICE
    return capsule


def _refuse_measuring_process():
    """perf-history and asv take every time in a process of their own, where no test is running."""
    if not any(frame.f_globals.get("__name__") == "_pytest.runner" for frame, _ in traceback.walk_stack(None)):
        raise RuntimeError("the Ascend emulator runs only inside a test, so that none of its times can be stored")
