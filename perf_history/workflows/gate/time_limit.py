"""Stops a gate that is out of time at its next step, so that it can report before CI kills it."""

import time
from collections.abc import Callable

from perf_history.results.comparison import ComparisonResult
from perf_history.system.progress import Progress, ProgressCallback


class _OutOfTimeError(Exception):
    pass


class TimeLimit:
    def __init__(self, seconds: float | None, progress: ProgressCallback) -> None:
        self._seconds, self._progress, self._start = seconds, progress, time.monotonic()
        # Set once there are cases to report. It gets the sentence that says what happened.
        self.result_so_far: Callable[[str], ComparisonResult] | None = None

    def progress(self, step: Progress) -> None:
        """Every stage reports each of its cases, so this is where the work can be stopped."""
        self._progress(step)
        if self._seconds and self.result_so_far and time.monotonic() - self._start > self._seconds:
            raise _OutOfTimeError

    def run(self, gate: Callable[[], ComparisonResult]) -> ComparisonResult:
        try:
            return gate()
        except _OutOfTimeError:
            assert self.result_so_far
            return self.result_so_far(
                f"The gate ran out of time after {self._seconds:g} s, so these verdicts are not final. "
                "Raise --time-limit, or select fewer cases with -K."
            )
