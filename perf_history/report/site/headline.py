"""The one-line answer to "is anything slower?", for the first page and the badge."""

from dataclasses import dataclass
from typing import Literal

from perf_history.analysis.history.absence.retired import retired_machines
from perf_history.analysis.history.sensitivity import Sensitivity
from perf_history.analysis.history.series import Series
from perf_history.model.measurement import BROKEN
from perf_history.report.alerts.unreported import unreported_clause
from perf_history.report.site.contents import Contents, Track
from perf_history.system.text import count

# A failure is news while it is among its machine's last so many commits.
_FAILING_WITHIN = 5
# The headline speaks of noise where, in most cases, it hides this many times the change that is meant to count.
_NOISY = 2


# What most needs attention comes first.
Tone = Literal["bad", "doubt", "none", "good"]


@dataclass(frozen=True)
class Headline:
    tone: Tone
    headline: str
    badge: str


def headline_of(contents: Contents) -> Headline:
    if not contents.views:
        return Headline("none", "No measurements yet", "no data")
    opened = [alert for alert in contents.alerts if alert.fails_check]
    slower = sum(alert.direction == "slower" for alert in opened)
    missing = (case for alert in opened if alert.direction == "missing" for case in alert.current_cases)
    vanished = len({case.key for case in missing if not case.is_retired})
    accepted = [failure_accepted_because(contents, series) for series in failing_series(contents)]
    failing = accepted.count(None)
    doubtful = sum(alert.state == "unconfirmed" and alert.direction != "faster" for alert in contents.alerts)
    troubles = [
        count(number, noun)
        for number, noun in ((slower, "open regression"), (failing, "failing case"), (vanished, "vanished case"))
        if number
    ] or [count(len(opened), "open alert")] * bool(opened)
    doubts = [count(doubtful, "unconfirmed regression")] * bool(doubtful)
    if troubles or doubts:
        return Headline("bad" if troubles else "doubt", ", ".join(troubles + doubts), ", ".join(troubles or doubts))
    return _with_gaps(contents) or _without_trouble(contents, len(accepted))


def _with_gaps(contents: Contents) -> Headline | None:
    """Where some cases could not have shown a regression."""
    newest = [series for series in _series_in_use(contents) if series.key not in contents.lagging]
    disturbed = int(contents.is_doubtful[[series.points.stop - 1 for series in newest]].sum())
    gaps = [f"{count(disturbed, 'case')} last ran on a disturbed card"] * bool(disturbed)
    if contents.unreported:
        gaps.append(unreported_clause(contents.unreported, contents.history.timeline))
    cases = count(disturbed + len(contents.unreported), "case")
    return Headline("doubt", f"No regression found, but {' and '.join(gaps)}", f"{cases} in doubt") if gaps else None


def _without_trouble(contents: Contents, accepted_failures: int) -> Headline:
    if all(len(track.positions) == 1 for track in contents.tracks):
        return Headline("none", "One commit measured, so there is nothing to compare yet", "one commit")
    known = current_sensitivities(contents)
    is_noisy = 2 * sum(one.noise > _NOISY * one.limit for one in known) > len(known)
    words = "Nothing is slower" + " beyond the noise" * is_noisy
    if any(alert.state == "open" and alert.direction == "slower" for alert in contents.alerts):
        words += " on the machines that still measure"
    if any(alert.state == "accepted" and alert.direction == "slower" for alert in contents.alerts):
        words += ", but for what was accepted"
    if accepted_failures:
        words += (
            f", and {count(accepted_failures, 'failing case')} {'was' if accepted_failures == 1 else 'were'} accepted"
        )
    return Headline("good", words, "no open regression")


def current_sensitivities(contents: Contents) -> list[Sensitivity]:
    """Of the cases that are still measured."""
    keys = (series.key for series in _series_in_use(contents) if series.key not in contents.lagging)
    return [contents.sensitivities[key] for key in keys if key in contents.sensitivities]


def failure_accepted_because(contents: Contents, series: Series) -> str | None:
    """For one of `failing_series`."""
    failures = (case for _, case in contents.changes[series.key] if case.direction == "failed")
    return next((case.accepted_because for case in failures if case.state == "accepted"), None)


def _series_in_use(contents: Contents) -> list[Series]:
    return [series for track in _tracks_in_use(contents) for series in track.series]


def failing_series(contents: Contents) -> list[Series]:
    """Those whose newest result is a failure or a wrong answer."""
    history = contents.history
    return [
        series
        for track in _tracks_in_use(contents)
        for series in track.series
        if contents.columns.text("status", history.newest_rows[series.points.stop - 1]) in BROKEN
        and history.points.position[series.points.stop - 1] >= track.positions[-_FAILING_WITHIN:][0]
    ]


def _tracks_in_use(contents: Contents) -> list[Track]:
    retired = retired_machines(contents.history, contents.history.series)
    return [track for track in contents.tracks if (track.machine, track.env) not in retired]
