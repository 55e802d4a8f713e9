"""What a family declares, and how it is timed."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from perf_history.measure.devices.base import Call, Device
from perf_history.model.measurement import Measurement, combined

OURS = "ours"
SAMPLES = 15
HOST_COST_SECONDS = 0.1


@dataclass(frozen=True)
class Calls:
    """The same work on the same tensors, by us and by each named peer."""

    ours: Call
    peers: Mapping[str, Call]
    bytes_moved: int
    flops: int | None = None

    @property
    def by_name(self) -> dict[str, Call]:
        return {OURS: self.ours, **self.peers}


@dataclass(frozen=True)
class Comparison:
    """One row of an operator's table. `make` allocates, and runs once a round: placement in memory moves the time."""

    operator: str
    shape: str
    make: Callable[[], Calls]


@dataclass(frozen=True)
class Timing:
    shape: str
    seconds: dict[str, float]
    host_seconds: dict[str, float]
    bytes_moved: int
    flops: int | None
    ends_in_l2: bool = False


def time_comparison(device: Device, comparison: Comparison, rounds: int) -> Timing:
    rounds_of: dict[str, list[Measurement]] = {}
    host_seconds: dict[str, list[float]] = {}
    for round_index in range(rounds):
        calls = comparison.make()
        # Neither side is always first.
        names = list(calls.by_name)[:: -1 if round_index % 2 else 1]
        for name, timed in zip(names, device.time_each([calls.by_name[name] for name in names], SAMPLES), strict=True):
            rounds_of.setdefault(name, []).append(timed)
        for name, cost in _host_costs(device, calls):
            host_seconds.setdefault(name, []).append(cost)
    medians = {name: combined(own).value or 0 for name, own in rounds_of.items()}
    least_costs = {name: min(values) for name, values in host_seconds.items()}
    ends_in_l2 = combined(rounds_of[OURS]).leaves_output_in_l2
    return Timing(comparison.shape, medians, least_costs, calls.bytes_moved, calls.flops, ends_in_l2)


def _host_costs(device: Device, calls: Calls) -> Iterator[tuple[str, float]]:
    """In quick turns: a shared host's speed swings by half from one moment to the next."""
    start = time.monotonic()
    while time.monotonic() - start < HOST_COST_SECONDS:
        for name, call in calls.by_name.items():
            if (cost := device.host_cost(call)) is None:
                return
            yield name, cost
