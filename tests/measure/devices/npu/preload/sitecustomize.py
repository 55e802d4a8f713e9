"""Has a measuring server import torch without the double, and each of its forks load the double."""

import os
import sys
from importlib import import_module

if "perf_history.measure.processes.server" in sys.orig_argv:
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    import_module(os.environ["PERF_HISTORY_TEST_IMPORTS"])
    os.register_at_fork(after_in_child=lambda: import_module("torch_npu"))
