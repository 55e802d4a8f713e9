"""Spares a gate's two dozen measuring processes their own import of torch. Each still loads the double for itself."""

import os
import sys
from importlib import import_module

if "perf_history.measure.processes.server" in sys.orig_argv:
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    # Torch imports this part as well, at its first call into a Python backend.
    import_module("torch.distributed.tensor")
    os.register_at_fork(after_in_child=lambda: import_module("torch_npu"))
