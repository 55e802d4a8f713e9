"""Decides which changes paired rounds should check, and what those rounds say about them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.changes import Change, Span
from perf_history.analysis.history.timeline import Timeline
from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.model.case import CaseId
from perf_history.model.causes import OF_THE_SETUP
from perf_history.model.verification import Finding, Verification
from perf_history.system.commits import short

# A budget is looked at between checks, so none may take long.
_MOST_CASES = 32
# Each on another run of the command.
_MOST_TRIES = 3
_FIRST_RECHECK_COMMITS = 8

# Measures these cases at the two ends of a span, in turns.
Judge = Callable[[Span, Sequence[CaseId]], Mapping[CaseId, CaseVerdict]]


@dataclass(frozen=True)
class Check:
    """Some cases that changed in one direction between the same two commits."""

    span: Span
    cases: Sequence[Change]

    def findings(self, judge: Judge, timeline: Timeline) -> dict[CaseId, Verification]:
        """A change may lie beside the commit that it was placed at, or hide in a swing of the machine.

        So it is contradicted only if the first and the last commit of its two levels do not show it either.
        """
        found = _findings(judge, self.span, self.cases)
        first_time = [case for case in self.cases if case.span == self.span]
        doubted = [case for case in first_time if found[case.case] == "contradicted" and case.direction == "slower"]
        wide = _surroundings(doubted) if doubted else self.span
        again = _findings(judge, wide, doubted) if wide != self.span else {}

        def verification(case: Change) -> Verification:
            finding, span = (again[case.case], wide) if case.case in again else (found[case.case], self.span)
            ends = (short(timeline.entries[position].hash, 12) for position in (span.previous, span.last))
            wider = "..".join(ends) if finding == "confirmed" and span != case.span else None
            return Verification(timeline.entries[self.span.previous].hash, case.direction, case.ratio, finding, wider)

        return {case.case: verification(case) for case in self.cases}


def due_checks(alerts: Sequence[Alert], is_ours: Callable[[Change], bool]) -> list[Check]:
    """Slowdowns first, and within those the largest cases of each alert before the others. Then the newest first."""
    ranked: list[tuple[bool, int, int, Check]] = []
    # A gain that closed a confirmed slowdown may be a swing of the machine too.
    closed = {
        case.key: case.span.last
        for alert in alerts
        for case in alert.cases
        if case.direction == "slower" and case.verified and case.state == "recovered"
    }
    for alert in alerts:
        by_span: dict[Span, list[Change]] = defaultdict(list)
        for case in filter(is_ours, alert.cases):
            may_close = case.direction == "faster" and closed.get(case.key, math.inf) < case.span.last
            if (case.state == "open" or (case.state == "recovered" and may_close)) and _can_be_checked(case):
                by_span[case.span].append(case)
            elif _has_outlasted_its_check(case):
                by_span[Span(case.span.previous, case.lasts_until)].append(case)
        for rank, check in enumerate(_in_batches(by_span)):
            ranked.append((alert.direction == "faster", rank, -check.span.last, check))
    return [check for *_, check in sorted(ranked, key=lambda entry: entry[:3])]


def _can_be_checked(case: Change) -> bool:
    """Both sides of paired rounds have one setup, so they say nothing of a change of setup."""
    is_unsettled = case.verified is None and len(case.verifications) < _MOST_TRIES
    return is_unsettled and case.direction in ("slower", "faster") and case.cause not in OF_THE_SETUP


def _has_outlasted_its_check(case: Change) -> bool:
    """The code may have become slower just as the machine recovered. So it is checked whenever its length doubles."""
    length, checked = (position - case.span.previous for position in (case.lasts_until, case.checked_until))
    is_dismissed = (case.direction, case.state) == ("slower", "dismissed")
    return is_dismissed and length >= max(2 * checked, _FIRST_RECHECK_COMMITS)


def _in_batches(by_span: Mapping[Span, Sequence[Change]]) -> Iterator[Check]:
    for span, cases in by_span.items():
        for start in range(0, len(cases), _MOST_CASES):
            yield Check(span, cases[start : start + _MOST_CASES])


def _surroundings(cases: Iterable[Change]) -> Span:
    """What the cases' levels have in common, and every place where one of the changes may lie."""
    around, plausible = zip(*((case.surroundings or case.plausible, case.plausible) for case in cases), strict=True)
    return Span(
        min(max(span.previous for span in around), *(span.previous for span in plausible)),
        max(min(span.last for span in around), *(span.last for span in plausible)),
    )


def _findings(judge: Judge, span: Span, cases: Sequence[Change]) -> dict[CaseId, Finding]:
    verdicts = judge(span, [case.case for case in cases])
    return {case.case: _finding(case, verdicts.get(case.case)) for case in cases}


def _finding(case: Change, verdict: CaseVerdict | None) -> Finding:
    if verdict is None or verdict.disturbance or verdict.verdict not in ("slower", "faster", "same"):
        return "undecided"
    if verdict.verdict == case.direction:
        return "confirmed"
    if case.before is None or case.after is None or verdict.base_value is None or verdict.head_value is None:
        return "undecided"
    # Most of a change, though just within the threshold, is not the machine's doing.
    share = (verdict.head_value - verdict.base_value) / (case.after - case.before)
    return "contradicted" if share < 0.5 else "undecided"
