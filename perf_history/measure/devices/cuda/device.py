"""An NVIDIA card, timed by the profiler."""

import contextlib
import functools
import time
from typing import TYPE_CHECKING, Any

import pynvml

from perf_history.measure.devices.base import NO_OTHER_BACKENDS, Call, Device
from perf_history.measure.devices.card import Card
from perf_history.measure.devices.cuda import nvml
from perf_history.measure.devices.cuda.trace import traced_seconds
from perf_history.measure.devices.toolchain import compiler_version, package_version
from perf_history.model.limits import DEVICE_METHOD_PREFIX

if TYPE_CHECKING:
    import torch

# Five times the L2 cache of an H100.
_FLUSH_BYTES = 256 << 20
_WARMUP_CALLS = 3


class CudaDevice(Card):
    kind = "cuda"
    method = DEVICE_METHOD_PREFIX + "cuda-profiler/cold-l2/1"

    def __init__(self, name: str | None = None) -> None:
        """`name` is the card's index or UUID. Without one it is the first visible card, and hides no others."""
        self._name = name

    @classmethod
    def absence(cls) -> str | None:
        torch_version = package_version("torch")
        if torch_version is None or torch_version.endswith("+cpu"):
            return "torch is not installed with CUDA support"
        try:
            nvml.handle_of(None)
        except pynvml.NVMLError as error:
            return f"no NVIDIA card is visible ({error})"
        return None

    def model(self) -> str:
        return str(pynvml.nvmlDeviceGetName(nvml.handle_of(self._name)))

    def identity(self) -> str:
        return str(pynvml.nvmlDeviceGetUUID(nvml.handle_of(self._name)))

    def cards(self) -> list[Device]:
        return [CudaDevice(name) for name in nvml.visible_cards()]

    def environment(self) -> dict[str, str]:
        return {
            **NO_OTHER_BACKENDS,
            **({} if self._name is None else {nvml.VISIBLE_VARIABLE: self._name}),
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
        card = nvml.handle_of(self._name)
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

    def other_use(self) -> str | None:
        return nvml.other_use(nvml.handle_of(self._name))

    def throttling(self) -> str | None:
        return nvml.throttling(nvml.handle_of(self._name))

    def time_calls(self, call: Call, samples: int) -> list[float]:
        import torch

        for _ in range(_WARMUP_CALLS):
            call()
        self._warm_clocks(self._flush_l2)

        def timed_calls() -> None:
            for _ in range(samples):
                self._flush_l2()
                call()
                # The next flush runs on its own stream, and must not overlap this call.
                torch.cuda.synchronize()

        seconds = traced_seconds(timed_calls, samples)
        self._last_busy = time.monotonic()
        return seconds

    def _flush_l2(self) -> None:
        import torch

        # Reading leaves clean lines; after a write, the timed kernel would pay for evicting dirty ones.
        with torch.cuda.stream(self._flush_stream):
            self._flush_buffer.sum(dim=1)
        self._flush_stream.synchronize()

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
