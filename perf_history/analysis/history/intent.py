"""Marks the changes that somebody has called intended, in the triage file or in a commit's trailer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.changes import Change, Span
from perf_history.analysis.history.timeline import Timeline
from perf_history.analysis.history.triage import Direction, Triage
from perf_history.model.acceptance import Acceptance
from perf_history.model.case import SeriesKey


def with_acceptances(
    alerts: Iterable[Alert], timeline: Timeline, triage: Triage, trailers: Mapping[int, Sequence[Acceptance]]
) -> list[Alert]:
    """`trailers` holds, by position, those of each commit and of the commits that it merged."""
    decisions: dict[tuple[SeriesKey, Direction], list[tuple[Span, float | None, str]]] = defaultdict(list)
    for accepted in triage.accepted:
        previous, last = map(timeline.position_of.get, (accepted.previous_commit, accepted.commit))
        if last is not None:
            span = Span(last - 1 if previous is None else previous, last)
            for key, ratio in accepted.ratios.items():
                decisions[triage.current_key(key), accepted.direction].append((span, ratio, accepted.reason))

    def judged(alert: Alert, case: Change) -> Change:
        reasons = [
            reason
            for span, ratio, reason in decisions.get((case.key, case.direction), [])
            if (span.overlaps(alert.span) or span.overlaps(case.span)) and not _has_outgrown(case, ratio)
        ]
        # A trailer speaks for one commit: not for creep, and a failure is never intended.
        if case.direction in ("slower", "missing") and not case.gradual:
            reasons += [
                trailer.reason
                for position, listed in trailers.items()
                if alert.span.previous < position <= alert.span.last
                for trailer in listed
                if case.case in trailer.selection
            ]
        if not reasons or case.state == "recovered":
            return case
        return replace(case, state="accepted", accepted_because=reasons[-1])

    return [replace(alert, cases=tuple(judged(alert, case) for case in alert.cases)) for alert in alerts]


def _has_outgrown(case: Change, accepted_ratio: float | None) -> bool:
    """By the threshold, and by a quarter of itself: the estimate of a large change moves as points are added."""
    if not case.ratio or not accepted_ratio:
        return False
    accepted = abs(math.log(accepted_ratio))
    return abs(math.log(case.ratio)) - accepted > max(math.log1p(case.series.limits.threshold), accepted / 4)
