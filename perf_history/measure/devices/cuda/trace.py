"""Turns a profiler trace of alternating cache flushes and calls into the device time of each call."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from perf_history.measure.devices.base import TimingError

_ATTEMPTS = 3


class DeviceActivity(NamedTuple):
    """A kernel, copy or fill that ran on the card."""

    start_ns: int
    duration_ns: int
    stream: int


def traced_seconds(work: Callable[[], None], calls: int) -> list[float]:
    """The profiler may drop a record, and one such trace should not fail a gate. A lasting fault is raised."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(TimingError):
            return seconds_per_call(trace(work), calls)
    return seconds_per_call(trace(work), calls)


def trace(work: Callable[[], None]) -> list[DeviceActivity]:
    from torch.autograd.profiler import profile

    profile_type: Any = profile
    with profile_type(use_device="cuda", use_cpu=False, use_kineto=True) as profiler:
        work()
    return [
        DeviceActivity(event.start_ns(), event.duration_ns(), event.device_resource_id())
        for event in profiler.kineto_results.events()
        if event.device_type().name == "CUDA" and not event.is_user_annotation()
    ]


def seconds_per_call(activities: Sequence[DeviceActivity], calls: int) -> list[float]:
    """Sums what ran after each flush.

    A flush is one kernel, known by its stream, on which the trace begins. Names would not do: the timed call may
    launch the very same kernel.
    """
    if not activities:
        raise TimingError("the profiler recorded nothing on the card; is another profiler attached, or CUPTI missing?")
    ordered = sorted(activities)
    flush_stream = ordered[0].stream
    groups: list[list[int]] = []
    for activity in ordered:
        if activity.stream == flush_stream:
            groups.append([])
        else:
            groups[-1].append(activity.duration_ns)
    if not any(groups):
        raise TimingError("the call launched nothing on the card")
    if len(groups) != calls or len({len(group) for group in groups}) != 1:
        counts = sorted({len(group) for group in groups})
        raise TimingError(
            f"the profiler shows {len(groups)} of {calls} calls, with {counts} kernels each: "
            "it lost records, or the call does not launch the same kernels every time"
        )
    return [sum(group) * 1e-9 for group in groups]
