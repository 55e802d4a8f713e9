"""What happened to each case: its level moved, it began to fail, or it vanished."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np

from perf_history.analysis.history.disturbed import doubtful_points
from perf_history.analysis.history.points import Mask
from perf_history.analysis.history.series import History, Series
from perf_history.analysis.history.triage import Direction
from perf_history.analysis.steps.family import changes_in_family
from perf_history.analysis.steps.jumps import Jump, Trace
from perf_history.analysis.steps.noise import Indices, Scale
from perf_history.analysis.steps.step import Step
from perf_history.model.case import CaseId, SeriesKey
from perf_history.model.causes import INCOMPARABLE, Cause, Difference, cause_of
from perf_history.model.limits import ratio_of

State = Literal["open", "unconfirmed", "accepted", "recovered"]

# A level that is left again within this many points was an episode, and its end is no news.
_EPISODE_POINTS = 5
# Commits that a machine has measured since it last measured a series.
_RETIRED_AFTER = 5
# Beyond this many candidates, a change of setup among them is likely chance.
_MOST_PLACES_TO_SNAP = 12


@dataclass(frozen=True)
class Span:
    """The commits after position `previous`, up to and including `last`."""

    previous: int
    last: int

    def __len__(self) -> int:
        return self.last - self.previous

    def holds(self, other: "Span") -> bool:
        return self.previous <= other.previous and other.last <= self.last

    def overlaps(self, other: "Span") -> bool:
        return self.previous < other.last and other.previous < self.last


@dataclass(frozen=True, kw_only=True)
class Change:
    series: Series
    direction: Direction
    state: State
    span: Span  # where it fits best
    plausible: Span  # where it may lie
    before: float | None
    after: float | None = None
    differences: tuple[Difference, ...] = ()
    gradual: bool = False
    borrowed: bool = False
    reason: str | None = None  # why it fails or is skipped
    accepted_because: str | None = None

    @property
    def key(self) -> SeriesKey:
        return self.series.key

    @property
    def case(self) -> CaseId:
        return self.series.key.case

    @property
    def ratio(self) -> float | None:
        return ratio_of(self.before, self.after)

    @property
    def cause(self) -> Cause:
        return cause_of(self.differences)


def level_changes(history: History, round_spreads: Mapping[SeriesKey, float]) -> Iterator[Change]:
    retired = _retired(history)
    is_usable = np.isfinite(history.points.steady) & ~doubtful_points(history)
    for _, members in groupby(history.series, lambda series: series.key[:3]):
        ok_points = [(series, _ok_points(is_usable, series)) for series in members]
        family = [(series, ok, Scale(history.points.steady[ok])) for series, ok in ok_points if len(ok) > 1]
        if not family:
            continue
        traces = [_trace(history, ok, scale, round_spreads.get(series.key)) for series, ok, scale in family]
        found = changes_in_family(traces, [scale.least_shift(series.limits.threshold) for series, _, scale in family])
        for (series, ok, scale), steps in zip(family, found, strict=True):
            changes = _changes_of(history, series, ok, scale, steps)
            yield from (change for change in changes if change.state != "unconfirmed" or series.key not in retired)


def _retired(history: History) -> set[SeriesKey]:
    """The series that their machine has stopped measuring. Nothing will ever settle a doubt about their last point."""
    retired = set()
    for _, members in groupby(history.series, lambda series: series.key.machine):
        newest = {series.key: history.points.position[series.points][-_RETIRED_AFTER:] for series in members}
        cutoff = np.unique(np.concatenate(list(newest.values())))[-_RETIRED_AFTER:][0]
        retired |= {key for key, positions in newest.items() if positions[-1] < cutoff}
    return retired


def _ok_points(is_usable: Mask, series: Series) -> Indices:
    return np.flatnonzero(is_usable[series.points]) + int(series.points.start)


def _trace(history: History, ok: Indices, scale: Scale, round_spread: float | None) -> Trace:
    points = history.points
    levels, low, high = (scale.forward(values[ok]) for values in (points.steady, points.low, points.high))
    return Trace(points.position[ok], levels, low, high, points.runs[ok], round_spread)


def _changes_of(history: History, series: Series, ok: Indices, scale: Scale, steps: list[Step]) -> Iterator[Change]:
    steps = [step for step in steps if series.limits.movement(*map(scale.back, (step.before, step.after))) != "same"]
    returns = [_return_of(step, steps[place + 1 :], series) for place, step in enumerate(steps)]
    ends_of_episodes = {
        end.index for step, end in zip(steps, returns, strict=True) if end and end.index - step.index <= _EPISODE_POINTS
    }
    position = history.points.position
    for step, end in zip(steps, returns, strict=True):
        step = _at_a_change_of_setup(history, ok, step)
        before, after = ok[(step.earliest if step.gradual else step.index) - 1], ok[step.index]
        change = Change(
            series=series,
            direction=series.limits.direction(step.shift),
            state="open",
            span=Span(int(position[before]), int(position[after])),
            plausible=Span(int(position[ok[step.earliest - 1]]), int(position[ok[step.latest]])),
            before=scale.back(step.before),
            after=scale.back(step.after),
            differences=history.differences(before, after),
            gradual=step.gradual,
            borrowed=step.borrowed,
        )
        # Measuring again cannot bring back the old benchmark or the old timer, so it would settle nothing.
        if isinstance(step, Jump) and not step.confirmed and change.cause not in INCOMPARABLE:
            change = replace(change, state="unconfirmed")
        elif end or (step.index in ends_of_episodes and change.cause == "unknown"):
            change = replace(change, state="recovered")
        yield change


def _return_of(step: Step, later: list[Step], series: Series) -> Step | None:
    """The later step that brings the level back to within the threshold, and at least half of the way."""
    sign = math.copysign(1, step.shift)
    tolerance = min(math.log1p(series.limits.threshold), abs(step.shift) / 2)
    return next(
        (other for other in later if sign * other.shift < 0 and sign * (other.after - step.before) < tolerance), None
    )


def _at_a_change_of_setup(history: History, ok: Indices, step: Step) -> Step:
    """Where the values leave a choice of commits, takes one at which the kernel or the setup changed."""
    if step.gradual or not 0 < step.latest - step.earliest < _MOST_PLACES_TO_SNAP:
        return step
    places = range(step.earliest, step.latest + 1)
    marked = [index for index in places if history.differences(ok[index - 1], ok[index])]
    if not marked:
        return step
    return replace(
        step, index=min(marked, key=lambda index: abs(index - step.index)), earliest=marked[0], latest=marked[-1]
    )
