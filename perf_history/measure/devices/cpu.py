"""The host's own processor, timed by the wall clock."""

import functools
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perf_history.measure.devices.base import NO_OTHER_BACKENDS, WARMUP_CALLS, Call, Device, wall_seconds
from perf_history.measure.devices.toolchain import compiler_version
from perf_history.model.measurement import Measurement

if TYPE_CHECKING:
    import torch

_MIB = 1 << 20


class CpuDevice(Device):
    kind = "cpu"
    copy_bytes = 128 * _MIB
    # Many processors only emulate bfloat16, far below what a kernel can reach.
    matrix_size, matrix_types = 384, ("bfloat16", "float32")
    # The last cache level stays warm, and on a large processor it is far faster than memory.
    most_ceilings = 30
    # A kernel may start threads of its own, where the ceiling is that of one.
    most_matrix_ceilings = 100
    # Two imports of one commit have read 8% apart, round after round.
    rounds_share_a_bias = True

    def __init__(self) -> None:
        # One thread unless asked: where another process takes a core, threads wait for each other for whole scheduler
        # slices, and a 0.2 ms call reads 8 ms. It also keeps one series across hosts with different core counts.
        wanted = os.environ.get("OMP_NUM_THREADS", "")
        self._threads = max(1, int(wanted)) if wanted.isdecimal() else 1
        self.method = f"wall-clock/cold-l2/threads={self._threads}/1"

    @classmethod
    def absence(cls) -> None:
        return None

    def model(self) -> str:
        return _cpuinfo("model name") or platform.processor() or platform.machine()

    def identity(self) -> str:
        return "cpu"

    def card(self) -> None:
        return None

    def environment(self) -> dict[str, str]:
        return {
            **NO_OTHER_BACKENDS,
            # glibc otherwise maps and unmaps each large output by a threshold that moves with the process's past,
            # so that a case would pay for page faults or not, depending on the cases before it.
            "MALLOC_MMAP_THRESHOLD_": str(32 * _MIB),
            "MALLOC_TRIM_THRESHOLD_": str(1024 * _MIB),
        }

    def toolchain(self) -> dict[str, str]:
        version = compiler_version(os.environ.get("CXX", "g++"))
        return {"compiler": version} if version else {}

    def conditions(self) -> dict[str, Any]:
        return {"cores": os.cpu_count(), "load": round(os.getloadavg()[0], 2), "clock_mhz": _cpuinfo("cpu MHz")}

    def time_each(self, calls: Sequence[Call], samples: int) -> list[Measurement]:
        import torch

        usual_threads = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        try:
            return [Measurement.of_round(self._samples(call, samples), method=self.method) for call in calls]
        finally:
            torch.set_num_threads(usual_threads)

    def host_cost(self, call: Call) -> None:
        return None

    def peak_memory(self, call: Call) -> int:
        from torch.autograd.profiler import profile

        with profile(profile_memory=True) as profiler:
            call()
        events: list[Any] = profiler.kineto_results.events() if profiler.kineto_results else []
        held = peak = 0
        for event in sorted(events, key=lambda event: event.start_ns()):
            held += event.nbytes() if event.name() == "[memory]" else 0
            peak = max(peak, held)
        return peak

    def _samples(self, call: Call, count: int) -> list[float]:
        for _ in range(WARMUP_CALLS):
            call()
        return [self._cold_seconds(call) for _ in range(count)]

    def _cold_seconds(self, call: Call) -> float:
        self._eviction_buffer.sum()
        return wall_seconds(call)

    @functools.cached_property
    def _eviction_buffer(self) -> "torch.Tensor":
        import torch

        # Summing it on every thread clears each core's own caches. The shared last level is not ours to clear.
        return torch.ones(self._threads * 4 * _MIB // 4, dtype=torch.float32)


def _cpuinfo(field: str) -> str | None:
    path = Path("/proc/cpuinfo")
    match = re.search(rf"^{field}\s*:(.*)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1].strip() if match else None
