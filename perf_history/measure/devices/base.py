"""What the harness needs from a device."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from perf_history.model.measurement import Measurement, typical

Call = Callable[[], object]
# An installed torch_npu without CANN, or beside CUDA, otherwise breaks `import torch`.
NO_OTHER_BACKENDS = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
WARMUP_CALLS = 3
_CEILING_SAMPLES = 7


class TimingError(Exception):
    """The timer gave no trustworthy reading. We never fall back to another timer."""


class Device(ABC):
    kind: ClassVar[str]  # torch's name for it
    method: str  # stored with each value; change it whenever the way of timing changes
    copy_bytes: ClassVar[int]  # several times the last cache level
    # The square product whose rate is the matrix ceiling: its side, and the types of which the fastest counts.
    matrix_size: ClassVar[int] = 8192
    matrix_types: ClassVar[tuple[str, ...]] = ("bfloat16",)
    # Caches let a small call pass the copy ceiling, but not by more than this factor.
    most_ceilings: ClassVar[float] = 3
    # Likewise for the matrix rate: 4-bit types with sparse weights reach eight times that of bfloat16.
    most_matrix_ceilings: ClassVar[float] = 10
    # Whether forked rounds inherit, from the process that imported the commit, something that moves their times.
    rounds_share_a_bias: ClassVar[bool] = False
    # False where a process that has imported the vendor's library cannot fork, so that each round imports anew.
    can_fork: ClassVar[bool] = True

    # These describe the device without torch and without waking it, so a process may fork after them.

    @classmethod
    @abstractmethod
    def absence(cls) -> str | None:
        """Why this host cannot time the device, or None when it can."""

    @classmethod
    def card_absence(cls) -> str | None:
        """That part of `absence` which holds whatever packages a Python has."""
        return None

    @abstractmethod
    def model(self) -> str:
        """The model's name, which names the machine in the store."""

    @abstractmethod
    def identity(self) -> str:
        """Tells this card from the host's others, the same in every container. It names the card's lock file."""

    def is_stand_in(self) -> bool:
        """Whether a test double takes the vendor library's place."""
        return False

    def card(self) -> str | None:
        """What the store records of which card this is."""
        return self.identity()

    def cards(self) -> list["Device"]:
        """Each card that this process may use, this one first. Each one's `environment` hides all the others."""
        return [self]

    def environment(self) -> dict[str, str]:
        """Variables that a measuring process needs before it imports anything."""
        return {}

    @abstractmethod
    def toolchain(self) -> dict[str, str]:
        """Versions of the driver and the compiler."""

    @abstractmethod
    def conditions(self) -> dict[str, Any]:
        """Clocks and other users of the device, now."""

    def stored_conditions(self) -> str | None:
        """As the column holds them."""
        return json.dumps(found, sort_keys=True) if (found := self.conditions()) else None

    def physical_peak_gbs(self) -> float | None:
        """The most that the memory can move, where the device tells it."""
        return None

    def other_use(self) -> str | None:
        """What shows that another process is working on the card, or None.

        Asked between rounds, while none of our processes is on it, so no process ids need matching.
        """
        return None

    def throttling(self) -> str | None:
        """Why the card runs below its usual clocks, or None. Asked after each case too, so it must be quick.

        A power cap does not count: a matrix-heavy kernel reaches it by itself, on every run.
        """
        return None

    # These run in a measuring process.

    def load_driver(self) -> None:  # noqa: B027
        """Does ahead of a round what can be done without using the device, which another round may be timing."""

    @abstractmethod
    def time_each(self, calls: Sequence[Call], samples: int) -> list[Measurement]:
        """One round of each call, with cold caches and warm clocks."""

    @abstractmethod
    def host_cost(self, call: Call) -> float | None:
        """Seconds that the host spends to launch one call; None where the host is the device."""

    @abstractmethod
    def peak_memory(self, call: Call) -> int:
        """The most bytes that one call holds at once, beyond its inputs."""

    def release_memory(self) -> None:  # noqa: B027
        """Hands cached allocations back, if other processes may need them."""

    def memory_ceilings(self) -> Measurement:
        """`ceiling_gbs` and `peak_gbs`. A copy counts the bytes read and the bytes written."""
        import torch

        source = torch.ones(self.copy_bytes // 4 // 4096, 4096, dtype=torch.float32, device=self.kind)
        target = torch.empty_like(source)
        passes: dict[Call, int] = {lambda: self._copy(source, target): 2}
        if not (physical := self.physical_peak_gbs()):
            passes |= {lambda: source.sum(dim=1): 1, lambda: target.fill_(1): 1}
        times = self._seconds_of(list(passes))
        rates = [count * self.copy_bytes / seconds / 1e9 for count, seconds in zip(passes.values(), times, strict=True)]
        return Measurement(ceiling_gbs=rates[0], peak_gbs=max(physical or 0, *rates))

    def matrix_tflops(self) -> float:
        """The rate of a large matrix product. On random data, since zeros draw less power and run faster."""
        return max(map(self._product_tflops, self.matrix_types))

    def _seconds_of(self, calls: Sequence[Call]) -> list[float]:
        return [typical(timed.round_values) for timed in self.time_each(calls, _CEILING_SAMPLES)]

    def _copy(self, source: Any, target: Any) -> None:
        target.copy_(source)

    def _product_tflops(self, type_name: str) -> float:
        import torch

        size, dtype = self.matrix_size, getattr(torch, type_name)
        left, right, product = (torch.randn(size, size, dtype=dtype, device=self.kind) for _ in range(3))
        seconds = self._seconds_of([lambda: torch.mm(left, right, out=product)])[0]
        return 2 * size**3 / seconds / 1e12


def wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
