"""What is said while work goes on. Progress goes to a callback, and remarks to the logger `perf_history`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

LOG = logging.getLogger("perf_history")
# Or Python would print warnings where the program has not set up logging.
LOG.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Progress:
    message: str
    done: int = 0
    total: int = 0  # the steps of a stage, which is reported at its start and after each. 0 for a single message


ProgressCallback = Callable[[Progress], object]
Tick = Callable[[], object]


def ignore(progress: Progress) -> None:
    """The callback of a caller that gave none."""


@contextmanager
def stage(report: ProgressCallback, message: str, total: int) -> Iterator[Tick]:
    """Gives the function to call after each step."""
    steps = iter(range(1, total))
    report(Progress(message, 0, total))
    yield lambda: (done := next(steps, None)) and report(Progress(message, done, total))
    if total:
        report(Progress(message, total, total))
