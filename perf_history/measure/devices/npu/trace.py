"""Turns the kernel table of torch_npu's profiler into the device time of each call."""

import contextlib
import csv
import io
import re
import tempfile
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from perf_history.measure.devices.base import TimingError
from perf_history.system.text import decode

# Timed and dropped, while the card settles under the profiler. They also let a separator have up to 5 kernels.
_SETTLING_CALLS = 10
_ATTEMPTS = 2
_COLUMNS = ("Name", "Start Time(us)", "Duration(us)")


class Kernel(NamedTuple):
    start_us: Decimal  # a float would round these 19 digits
    duration_us: Decimal
    name: str


def traced_seconds(separate: Callable[[], None], call: Callable[[], None], samples: int) -> list[float]:
    """Times `call`, with `separate` before each. That must launch a kernel, and both must wait for the card."""
    calls = _SETTLING_CALLS + samples

    def work() -> None:
        separate()
        for _ in range(calls):
            separate()
            call()
        separate()

    # One trace with a record missing should not fail a gate. A lasting fault is raised.
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(TimingError):
            return seconds_per_call(trace(work), calls)[_SETTLING_CALLS:]
    return seconds_per_call(trace(work), calls)[_SETTLING_CALLS:]


def trace(work: Callable[[], None]) -> list[Kernel]:
    from torch_npu import profiler

    with tempfile.TemporaryDirectory(prefix="npu-trace-") as folder:
        # The default level gathers no hardware counters, and so disturbs the kernels least.
        handler = profiler.tensorboard_trace_handler(folder)
        with profiler.profile(activities=[profiler.ProfilerActivity.NPU], on_trace_ready=handler):
            work()
        tables = list(Path(folder).glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"))
        # The profiler prints its errors and raises none.
        if len(tables) != 1:
            raise TimingError(
                "the profiler wrote no kernel_details.csv; --verbose shows its messages. "
                "Does `msprof` run, and is another profiler using the card?"
            )
        return read_kernels(tables[0])


def read_kernels(path: Path) -> list[Kernel]:
    """The rows of a kernel_details.csv, by start time."""
    table = csv.reader(io.StringIO(decode(path.read_bytes()).text, newline=""))
    try:
        header, *rows = [[cell.strip() for cell in row] for row in table if "".join(row).strip()] or [[]]
    except csv.Error as error:
        raise TimingError(f"{path.name}, line {table.line_num}: {error}") from None
    if missing := [name for name in _COLUMNS if name not in header]:
        raise TimingError(f"{path.name} has no column {missing[0]!r}; this profiler's format is new to perf-history")
    kernels = []
    for number, row in enumerate(rows, start=1):
        if len(row) != len(header):
            raise TimingError(f"{path.name}: kernel {number} has {len(row)} of {len(header)} cells; is the disk full?")
        name, start, duration = (row[header.index(column)] for column in _COLUMNS)
        where = f"{path.name}: kernel {number} ({name:.80})"
        kernels.append(Kernel(_microseconds(start, where), _microseconds(duration, where), name))
    return sorted(kernels)


def seconds_per_call(kernels: Sequence[Kernel], calls: int) -> list[float]:
    """Sums each call of the sequence: a separator, `calls` times a separator and a call, and a separator.

    Kernels are told apart by position. The table names no streams, the call may launch the very kernel that the
    separator does, and CANN decides how many kernels a separator takes: the two lone ones, as the remainder, tell.
    """
    period, remainder = divmod(len(kernels), calls)
    separator_length = remainder // 2
    separator = _names(kernels[:separator_length])
    groups = [kernels[separator_length + index * period :][:period] for index in range(calls)]
    shapes = {(_names(group[:separator_length]), _names(group[separator_length:])) for group in groups}
    last = _names(kernels[separator_length + calls * period :])
    if not separator or len(shapes) != 1 or not separator == last == shapes.pop()[0]:
        raise TimingError(
            f"the profiler's {len(kernels)} kernels do not make {calls} equal calls: "
            "it lost records, or the call does not launch the same kernels every time"
        )
    if period == separator_length:
        raise TimingError("the call launched no kernel on the card")
    return [float(sum(kernel.duration_us for kernel in group[separator_length:]) / 10**6) for group in groups]


def _names(kernels: Sequence[Kernel]) -> tuple[str, ...]:
    # CANN may number each launch, as in Cast66, and kernels on several streams start in any order.
    return tuple(sorted(re.sub(r"[\d_]+$", "", kernel.name) for kernel in kernels))


def _microseconds(text: str, where: str) -> Decimal:
    with contextlib.suppress(InvalidOperation):
        if (value := Decimal(text)).is_finite() and value > 0:
            return value
    raise TimingError(f"{where} has {text!r:.40} for a time")
