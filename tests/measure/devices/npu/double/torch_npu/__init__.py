"""A test double of torch_npu 2.13: its names and signatures, over tensors on the CPU and a clock that is invented.

tests/measure/devices/npu/test_vendor_contract.py holds it to the real source.
"""

# ruff: noqa: E402
import os


def _autoload():
    """Torch calls this at the end of its own import, which may be the one below."""


if "ASCEND_HOME_PATH" not in os.environ:
    raise ImportError("libhccl.so: cannot open shared object file: No such file or directory")

from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from . import _tensors as _tensors
from . import npu
from . import profiler as profiler

_setup_privateuseone_for_python_backend("npu", npu)
