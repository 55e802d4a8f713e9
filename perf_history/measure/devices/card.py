"""What accelerator cards share: torch gives each the same interface, under the card's own name."""

import functools
import math
import statistics
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from perf_history.measure.devices.base import Call, Device, TimingError, wall_seconds
from perf_history.measure.devices.recording import Recording, in_few_traces
from perf_history.measure.devices.trace import Activity
from perf_history.model.measurement import Measurement

if TYPE_CHECKING:
    import torch

# A card left alone for longer than _IDLE_S may have lowered its clocks, and is kept busy for up to _WARMUP_S first.
_IDLE_S = 0.5
_WARMUP_S = 0.1
# Few enough that the launch queue never fills and blocks the host. A long call gets fewer, for it has to be waited for.
_HOST_COST_CALLS, _HOST_COST_S = (5, 30), 3e-3
_LEAST_FLUSH_BYTES = 256 << 20
_FLUSH_BUFFER_IN_L2_SIZES = 4


class Card(Device):
    copy_bytes = 1 << 30
    _busy_since = _last_busy = -math.inf

    @abstractmethod
    def profiling(self) -> AbstractContextManager[list[Activity]]:
        """The list is filled when the block ends."""

    @abstractmethod
    def hold(self, seconds: float) -> None:
        """Queues work that keeps the current stream busy for at least this long, and leaves L2 cold."""

    def flush_l2(self) -> None:
        self._read_buffer()

    def synchronize(self) -> None:
        self._runtime.synchronize()

    def warm_up(self) -> None:
        while self._busy_seconds() < _WARMUP_S:
            self.flush_l2()
            self._read_buffer()
            self.synchronize()
            if self.has_top_clocks():
                self._busy_since = -math.inf

    def has_top_clocks(self) -> bool:
        """False where the card does not tell."""
        return False

    def time_each(self, calls: Sequence[Call], samples: int) -> list[Measurement]:
        unheld: set[int] = set()

        def trace(indices: list[int], attempt: int) -> Any:
            recording = Recording(self, attempt)
            try:
                for index in indices:
                    recording.add(index, calls[index], samples, held=index not in unheld)
            finally:
                readings = recording.finish()
            return readings

        timed = in_few_traces(range(len(calls)), trace, unheld)
        if reason := next((one.reason for one in timed.values() if one.status != "ok"), None):
            raise TimingError(reason)
        return [timed[index] for index in range(len(calls))]

    def host_cost(self, call: Call) -> float:
        fewest, most = _HOST_COST_CALLS
        call()
        self.synchronize()
        whole = wall_seconds(call) + wall_seconds(self.synchronize)
        seconds = [wall_seconds(call) for _ in range(min(max(fewest, int(_HOST_COST_S / whole)), most))]
        self.synchronize()
        self._busy_seconds()
        return statistics.median(seconds)

    def peak_memory(self, call: Call) -> int:
        # Requested bytes, because the allocator's own count depends on which cached blocks it happens to reuse.
        self._runtime.reset_peak_memory_stats()
        before = self._runtime.memory_stats()["requested_bytes.all.current"]
        call()
        return int(self._runtime.memory_stats()["requested_bytes.all.peak"] - before)

    def release_memory(self) -> None:
        # Not every time: mapping the memory again takes longer than most checks do.
        free, total = self._runtime.mem_get_info()
        if free < total / 2:
            self._runtime.empty_cache()

    def _busy_seconds(self) -> float:
        """Notes that the card is at work now, and gives how long it has been without a pause."""
        now = time.monotonic()
        if now - self._last_busy > _IDLE_S:
            self._busy_since = now
        self._last_busy = now
        return now - self._busy_since

    def _read_buffer(self) -> None:
        # Reading leaves clean lines; after a write, the timed kernel would pay for evicting dirty ones.
        self._flush_buffer.sum(dim=1)

    @functools.cached_property
    def _flush_buffer(self) -> "torch.Tensor":
        import torch

        l2_bytes = self._runtime.get_device_properties(self._runtime.current_device()).L2_cache_size
        size = max(_LEAST_FLUSH_BYTES, _FLUSH_BUFFER_IN_L2_SIZES * l2_bytes)
        # Short rows are summed by one kernel, with no second pass or memset.
        return torch.ones(size // 4 // 4096, 4096, dtype=torch.float32, device=self.kind)

    @property
    def _runtime(self) -> Any:
        """`torch.cuda` or its like."""
        import torch

        return getattr(torch, self.kind)
