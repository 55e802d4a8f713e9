"""An NVIDIA card, timed by the profiler."""

import contextlib
import functools
import os
import statistics
import time
from typing import TYPE_CHECKING, Any

import pynvml

from perf_history.limits import DEVICE_METHOD_PREFIX
from perf_history.measure.devices.base import Call, Device, wall_seconds
from perf_history.measure.devices.cuda_trace import traced_seconds
from perf_history.measure.toolchain import compiler_version, package_version

if TYPE_CHECKING:
    import torch

# Five times the L2 cache of an H100.
_FLUSH_BYTES = 256 << 20
# A card left alone for longer than _IDLE_S may have lowered its clocks, and is kept busy for _WARMUP_S first.
_IDLE_S = 0.5
_WARMUP_S = 0.1
_WARMUP_CALLS = 3
# Few enough that the launch queue never fills and blocks the host.
_HOST_COST_CALLS = 30


class CudaDevice(Device):
    kind = "cuda"
    method = DEVICE_METHOD_PREFIX + "cuda-profiler/cold-l2/1"
    copy_bytes = 1 << 30

    def __init__(self) -> None:
        self._last_busy = -_IDLE_S

    @classmethod
    def absence(cls) -> str | None:
        torch_version = package_version("torch")
        if torch_version is None or torch_version.endswith("+cpu"):
            return "torch is not installed with CUDA support"
        try:
            _first_visible_card()
        except pynvml.NVMLError as error:
            return f"no NVIDIA card is visible ({error})"
        return None

    def model(self) -> str:
        return str(pynvml.nvmlDeviceGetName(_first_visible_card()))

    def identity(self) -> str:
        return str(pynvml.nvmlDeviceGetUUID(_first_visible_card()))

    def environment(self) -> dict[str, str]:
        return {
            # Without this, `import tilelang` initialises CUDA, and no child can be forked afterwards.
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
            # NVML's order, so that the card that we name and lock is the card that we time.
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        }

    def toolchain(self) -> dict[str, str]:
        pynvml.nvmlInit()
        versions = {"driver": pynvml.nvmlSystemGetDriverVersion(), "toolkit": compiler_version("nvcc")}
        return {name: version for name, version in versions.items() if version}

    def conditions(self) -> dict[str, Any]:
        card = _first_visible_card()
        readings: dict[str, Call] = {
            "sm_clock_mhz": lambda: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": lambda: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
            "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(card, pynvml.NVML_TEMPERATURE_GPU),
            # Counted, not matched by id: inside a container NVML reports the host's process ids.
            "other_processes": lambda: max(0, len(pynvml.nvmlDeviceGetComputeRunningProcesses(card)) - 1),
        }
        found = {}
        for name, read in readings.items():
            with contextlib.suppress(pynvml.NVMLError):  # virtual and partitioned cards hide some readings
                found[name] = read()
        return found

    def time_calls(self, call: Call, samples: int) -> list[float]:
        import torch

        for _ in range(_WARMUP_CALLS):
            call()
        self._warm_clocks()

        def timed_calls() -> None:
            for _ in range(samples):
                self._flush_l2()
                call()
                # The next flush runs on its own stream, and must not overlap this call.
                torch.cuda.synchronize()

        seconds = traced_seconds(timed_calls, samples)
        self._last_busy = time.monotonic()
        return seconds

    def host_cost(self, call: Call) -> float:
        import torch

        torch.cuda.synchronize()
        seconds = [wall_seconds(call) for _ in range(_HOST_COST_CALLS)]
        torch.cuda.synchronize()
        return statistics.median(seconds)

    def peak_memory(self, call: Call) -> int:
        import torch

        # Requested bytes, because the allocator's own count depends on which cached blocks it happens to reuse.
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        call()
        return int(torch.cuda.memory_stats()["requested_bytes.all.peak"] - before)

    def _flush_l2(self) -> None:
        import torch

        # Reading leaves clean lines; after a write, the timed kernel would pay for evicting dirty ones.
        with torch.cuda.stream(self._flush_stream):
            self._flush_buffer.sum(dim=1)
        self._flush_stream.synchronize()

    def _warm_clocks(self) -> None:
        self._flush_l2()
        start = time.monotonic()
        while start - self._last_busy > _IDLE_S and time.monotonic() - start < _WARMUP_S:
            self._flush_l2()

    @functools.cached_property
    def _flush_stream(self) -> Any:
        import torch

        # High priority draws from another pool than the streams that a timed call is likely to make.
        stream_type: Any = torch.cuda.Stream
        return stream_type(priority=-1)

    @functools.cached_property
    def _flush_buffer(self) -> "torch.Tensor":
        import torch

        # Short rows are summed by one kernel, with no second pass or memset.
        return torch.ones(_FLUSH_BYTES // 4 // 4096, 4096, dtype=torch.float32, device="cuda")


def _first_visible_card() -> Any:
    pynvml.nvmlInit()
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if wanted.isdigit():
        return pynvml.nvmlDeviceGetHandleByIndex(int(wanted))
    return pynvml.nvmlDeviceGetHandleByUUID(wanted)
