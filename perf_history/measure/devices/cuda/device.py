"""An NVIDIA card, timed by the profiler."""

import bisect
import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import pynvml

from perf_history.measure.devices.base import NO_OTHER_BACKENDS, Call, Device
from perf_history.measure.devices.card import Card
from perf_history.measure.devices.cuda import nvml
from perf_history.measure.devices.cuda.launches import launch_facts
from perf_history.measure.devices.toolchain import compiler_version, package_version
from perf_history.measure.devices.trace import Activity
from perf_history.model.methods import DEVICE_METHOD_PREFIX, SPAN

# `_sleep` counts the card's cycles. No card runs faster than this.
_MOST_CYCLES_A_SECOND = 2.5e9
# The calls of the runtime and the driver in which the host waits for the card.
_WAITS = ("Synchronize", "cudaMemcpy", "cudaFree")


class CudaDevice(Card):
    kind = "cuda"
    method = DEVICE_METHOD_PREFIX + "cuda-profiler/cold-l2/" + SPAN

    def __init__(self, name: str | None = None) -> None:
        """`name` is the card's index or UUID. Without one it is the first visible card, and hides no others."""
        self._name = name

    @functools.cached_property
    def _handle(self) -> Any:
        """Kept, since throttling is asked for after each case."""
        return nvml.handle_of(self._name)

    @classmethod
    def absence(cls) -> str | None:
        torch_version = package_version("torch")
        if torch_version is None or torch_version.endswith("+cpu"):
            return "torch is not installed with CUDA support"
        return cls.card_absence()

    @classmethod
    def card_absence(cls) -> str | None:
        try:
            nvml.handle_of(None)
        except pynvml.NVMLError as error:
            return f"no NVIDIA card is visible ({error})"
        return None

    def model(self) -> str:
        return str(pynvml.nvmlDeviceGetName(self._handle))

    def identity(self) -> str:
        return str(pynvml.nvmlDeviceGetUUID(self._handle))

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
        card = self._handle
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
        return nvml.other_use(self._handle)

    def throttling(self) -> str | None:
        return nvml.throttling(self._handle)

    def physical_peak_gbs(self) -> float | None:
        return nvml.peak_bandwidth_gbs(self._handle)

    def has_top_clocks(self) -> bool:
        return nvml.has_top_clocks(self._handle)

    def load_driver(self) -> None:
        self._runtime.init()

    def hold(self, seconds: float) -> None:
        self._runtime._sleep(int(seconds * _MOST_CYCLES_A_SECOND))

    @contextlib.contextmanager
    def profiling(self) -> Iterator[list[Activity]]:
        from torch._C._autograd import DeviceType, _KinetoEvent
        from torch._C._profiler import _ExperimentalConfig
        from torch.autograd.profiler import profile

        profile_type: Any = profile
        activities: list[Activity] = []
        # Before torch 2.10 an event tells nothing of its launch.
        options: dict[str, Any] = (
            {"expose_kineto_event_metadata": True} if hasattr(_KinetoEvent, "metadata_json") else {}
        )
        config, card = (
            _ExperimentalConfig(**options),
            self._runtime.get_device_properties(self._runtime.current_device()),
        )
        with profile_type(use_device="cuda", use_cpu=False, use_kineto=True, experimental_config=config) as profiler:
            yield activities
        on_card, waits = [], []
        for event in profiler.kineto_results.events():
            if event.device_type() != DeviceType.CUDA:
                waits += [event.correlation_id()] if event.name().endswith(_WAITS) else []
            elif not event.is_user_annotation():
                on_card.append(event)
        # The host's calls are numbered in order, and a kernel has the number of its launch. No clocks are compared.
        waits.sort()
        activities += (
            Activity(
                event.start_ns(),
                event.end_ns(),
                event.name(),
                event.device_resource_id(),
                functools.partial(launch_facts, event, card) if options else dict,
                bisect.bisect_left(waits, event.correlation_id()),
            )
            for event in on_card
        )
