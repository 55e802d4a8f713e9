"""Groups the changes of single cases into one alert per commit range and direction."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from perf_history.analysis.causes import COLUMN_OF, Cause, Difference
from perf_history.analysis.changes import Change, Span, State
from perf_history.analysis.timeline import Timeline
from perf_history.analysis.triage import Direction


@dataclass(frozen=True)
class Alert:
    commit: str
    previous_commit: str
    subject: str
    span: Span
    direction: Direction
    cases: tuple[Change, ...]  # the largest change first

    @property
    def id(self) -> str:
        """Depends on nothing that more history, more cases or another state would alter."""
        return hashlib.sha256(f"{self.commit} {self.direction}".encode()).hexdigest()[:8]

    @property
    def state(self) -> State:
        """That of the case which most needs attention. A borrowed case follows the ones that it leans on."""
        states = {case.state for case in self.cases if not case.borrowed} or {case.state for case in self.cases}
        state: State = next(state for state in get_args(State) if state in states)
        return state

    @property
    def cause(self) -> Cause:
        votes: Counter[Cause] = Counter(case.cause for case in self.cases if case.cause != "unknown")
        return max(COLUMN_OF, key=lambda cause: votes[cause]) if votes else "unknown"

    @property
    def differences(self) -> list[Difference]:
        every = dict.fromkeys(difference for case in self.cases for difference in case.differences)
        return sorted(every, key=lambda difference: difference.cause != self.cause)

    @property
    def gradual(self) -> bool:
        return all(case.gradual for case in self.cases)

    @property
    def ratio(self) -> float | None:
        """The geometric mean over the cases, with a rate turned over if there are times among them too."""
        cases = [case for case in self.cases if case.ratio]
        only_rates = all(case.series.limits.higher_is_better for case in cases)
        sizes = [abs(math.log(case.ratio or 1)) for case in cases]
        sign = 1 if (self.direction == "slower") != only_rates else -1
        return math.exp(sign * sum(sizes) / len(sizes)) if sizes else None

    @property
    def is_active(self) -> bool:
        return self.state in ("open", "unconfirmed")

    @property
    def fails_check(self) -> bool:
        return self.state == "open" and self.direction != "faster"


@dataclass
class _Group:
    span: Span
    cases: list[Change] = field(default_factory=list)
    # Only cases that share a machine or a benchmark may lend each other a commit.
    kin: set[str] = field(default_factory=set)

    def suits(self, change: Change) -> bool:
        if not self.kin & {change.machine, change.benchmark}:
            return False
        if change.gradual:
            if self.cases[0].gradual:
                return self.cases[0].plausible.overlaps(change.plausible)
            return change.benchmark in self.kin and change.span.holds(self.span)
        return change.plausible.holds(self.span)


def group_changes(changes: Iterable[Change], timeline: Timeline) -> list[Alert]:
    """Newest first."""
    by_direction: dict[Direction, list[Change]] = defaultdict(list)
    for change in changes:
        by_direction[change.direction].append(change)
    alerts = [
        Alert(
            commit=timeline.entries[group.span.last].hash,
            previous_commit=timeline.entries[group.span.previous].hash,
            subject=timeline.entries[group.span.last].subject,
            span=group.span,
            direction=direction,
            cases=tuple(sorted(group.cases, key=lambda case: (-abs(math.log(case.ratio or 1)), case.series.key))),
        )
        for direction, members in by_direction.items()
        for group in _groups(members).values()
    ]
    return sorted(alerts, key=lambda alert: (-alert.span.last, alert.direction))


def _groups(changes: Sequence[Change]) -> Mapping[int, _Group]:
    """By last position. The changes that are surest of their commit go first, and the vaguer ones join them."""
    votes = Counter(change.span for change in changes)
    groups: dict[int, _Group] = {}
    for change in sorted(changes, key=lambda one: (one.gradual, len(one.plausible), -votes[one.span], one.span.last)):
        group = groups.get(change.span.last)
        if group is None:
            inside = range(change.plausible.previous + 1, change.plausible.last + 1)
            nearby = (
                [groups[last] for last in inside if last in groups] if len(inside) < len(groups) else groups.values()
            )
            suitable = [other for other in nearby if other.suits(change)]
            group = max(suitable, key=lambda other: (change.benchmark in other.kin, len(other.cases)), default=None)
        if group is None:
            group = groups[change.span.last] = _Group(change.span)
        group.cases.append(change)
        group.kin |= {change.machine, change.benchmark}
    return groups


def narrowed(alerts: Iterable[Alert], keeps: Callable[[Change], bool]) -> list[Alert]:
    """The alerts with only some of their cases, under the same ids."""
    kept = (replace(alert, cases=tuple(filter(keeps, alert.cases))) for alert in alerts)
    return [alert for alert in kept if alert.cases]
