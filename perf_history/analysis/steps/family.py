"""Finds the changes in the shapes of one benchmark, where shapes that move together are evidence for each other."""

import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from perf_history.analysis.steps.boundary import SHORTEST_LEVEL
from perf_history.analysis.steps.detection import steps_in
from perf_history.analysis.steps.jumps import JUMP_BAR, Trace, jump_at, jumps_in
from perf_history.analysis.steps.step import Step

# Once another shape has named the commit, there is one place to test instead of all, and this share of the usual
# evidence is as unlikely to be chance.
_SHARE_OF_EVIDENCE = 0.65
_FEWEST_TO_POOL = 3
_COVERAGE_TO_POOL = 0.9


def changes_in_family(traces: Sequence[Trace], least_shifts: Sequence[float]) -> list[list[Step]]:
    """For each trace, its steps and jumps in order."""
    found = [_changes_in(trace, least) for trace, least in zip(traces, least_shifts, strict=True)]
    witnesses = Counter(hint for trace, steps in zip(traces, found, strict=True) for hint in _hints(trace, steps))
    pooled = _pooled(traces)
    # The pool knows the commit better than any one shape, so its hints go first.
    hints = _hints(pooled, _changes_in(pooled, min(least_shifts) / 2)) if pooled else []
    for position, rises in dict.fromkeys([*hints, *(hint for hint, _ in witnesses.most_common())]):
        count = witnesses[position, rises]
        joining = [
            (steps, step)
            for trace, steps, least in zip(traces, found, least_shifts, strict=True)
            if (step := _change_at(trace, steps, position, rises, least))
        ]
        if count + len(joining) > 1:
            for steps, step in joining:
                bisect.insort(steps, replace(step, borrowed=count > 0), key=lambda step: step.index)
    return found


def _changes_in(trace: Trace, least_shift: float) -> list[Step]:
    steps = steps_in(trace.signal, least_shift)
    return sorted([*steps, *jumps_in(trace, steps, least_shift)], key=lambda step: step.index)


def _hints(trace: Trace, steps: list[Step]) -> list[tuple[int, bool]]:
    return [(int(trace.positions[step.index]), step.shift > 0) for step in steps if not step.gradual]


def _pooled(traces: Sequence[Trace]) -> Trace | None:
    """The shapes' geometric mean: their own noise averages out of it, and what they share stays."""
    if len(traces) < _FEWEST_TO_POOL:
        return None
    longest = max(traces, key=lambda trace: len(trace.positions))
    members = [trace for trace in traces if len(trace.positions) >= _COVERAGE_TO_POOL * len(longest.positions)]
    if len(members) < _FEWEST_TO_POOL:
        return None
    levels, low, high = (
        np.mean([np.interp(longest.positions, trace.positions, getattr(trace, name)) for trace in members], axis=0)
        for name in ("levels", "low", "high")
    )
    return replace(longest, levels=levels, low=low, high=high)


def _change_at(trace: Trace, steps: list[Step], position: int, rises: bool, least_shift: float) -> Step | None:
    index, length = int(np.searchsorted(trace.positions, position)), len(trace.positions)
    near = SHORTEST_LEVEL - 1
    if not 0 < index < length or any(step.earliest - near <= index <= step.latest + near for step in steps):
        return None
    start = max((step.index for step in steps if step.index < index), default=0)
    stop = min((step.index for step in steps if step.index > index), default=length)
    step: Step | None = None
    if min(index - start, stop - index) < SHORTEST_LEVEL:
        step = jump_at(trace, start, index, least_shift, JUMP_BAR * _SHARE_OF_EVIDENCE)
    else:
        boundary = trace.signal.weigh(start, index, stop)
        if boundary.strength >= _SHARE_OF_EVIDENCE and abs(boundary.shift) >= least_shift:
            earliest, _, latest = trace.signal.places(start, boundary, stop)
            if earliest <= index <= latest:
                step = Step(index, earliest, latest, boundary.before, boundary.before + boundary.shift)
    return step if step and (step.shift > 0) == rises else None
