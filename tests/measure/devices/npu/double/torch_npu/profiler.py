"""Writes kernel_details.csv where and as the real profiler does at its default level."""

import csv
import enum
import os
import subprocess
from decimal import Decimal
from pathlib import Path

from . import _chip

HEADERS = [
    "Device_id",
    "Name",
    "Type",
    "Accelerator Core",
    "Start Time(us)",
    "Duration(us)",
    "Wait Time(us)",
    "Block Num",
]
ProfilerActivity = enum.Enum("ProfilerActivity", ["CPU", "NPU"])
_EPOCH_US = 1_790_000_000_000_000


def tensorboard_trace_handler(dir_name=None, worker_name=None, analyse_flag=True, async_mode=False):
    def export(profiler):
        output = Path(dir_name, f"host_{os.getpid()}_20260101000000000_ascend_pt", "ASCEND_PROFILER_OUTPUT")
        output.mkdir(parents=True)
        # The real one raises nothing either.
        if subprocess.run(["msprof", "--export=on"]).returncode:
            print("[ERROR] Failed to export CANN Profiling data.")
        elif profiler._kernels:
            with (output / "kernel_details.csv").open("w", newline="") as file:
                csv.writer(file).writerows([HEADERS, *map(_row, profiler._kernels)])

    return export


def _row(kernel):
    name, start, duration = kernel
    return [0, name, "N/A", "N/A", f"{_EPOCH_US + round(Decimal(start), 3)}\t", f"{duration:.3f}", 0, 0]


class profile:
    def __init__(self, *, activities=None, on_trace_ready=None):
        self._records_kernels, self._on_trace_ready = ProfilerActivity.NPU in activities, on_trace_ready

    def __enter__(self):
        _chip.kernels.clear()
        return self

    def __exit__(self, exe_type, exe_val, exc_tb):
        self._kernels = _chip.recorded() if self._records_kernels else []
        self._on_trace_ready(self)
