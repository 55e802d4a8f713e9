"""Alerts for the terminal, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.changes import Change
from perf_history.analysis.history.series import History
from perf_history.report.alerts import wording
from perf_history.report.text import count, printable

_CASES_SHOWN = 6
_COLOURS = {"slower": "red", "failed": "red", "missing": "yellow", "faster": "green"}


def print_alerts(alerts: Sequence[Alert], every_case: bool = False) -> None:
    """Oldest first, so that the newest stays on the screen."""
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)
    for alert in sorted(alerts, key=lambda alert: alert.span.last):
        style = f"bold {_COLOURS[alert.direction]}" if alert.is_active else "dim"
        console.print(Text(printable(f"{alert.id}  {alert.state}: {wording.headline(alert)}"), style))
        lines = _details(alert, len(alert.cases) if every_case else _CASES_SHOWN)
        print("".join(f"  {printable(line)}\n" for line in lines), flush=True)


def print_overview(alerts: Sequence[Alert], history: History, show_all: bool) -> None:
    if not history.series:
        print("No measurements yet. `perf-history run` makes some, and `perf-history import` reads others'.")
        return
    hint = "" if show_all or all(alert.is_active for alert in alerts) else " --all shows the settled ones."
    print(f"{wording.tally(alerts)} in {len(history.series):,} series over {count(_commits(history), 'commit')}.{hint}")


def alerts_document(alerts: Sequence[Alert], history: History) -> dict[str, Any]:
    return {"alerts": list(map(alert_json, alerts)), "series": len(history.series), "commits": _commits(history)}


def _commits(history: History) -> int:
    measured = np.zeros(len(history.timeline.entries), dtype=bool)
    for series in history.series:
        measured[history.points.position[series.points]] = True
    return int(measured.sum())


def _details(alert: Alert, most_cases: int) -> list[str]:
    places = list(dict.fromkeys(map(wording.where_measured, alert.cases)))
    lines = [wording.place(alert), f"cause: {alert.cause} ({wording.explanation(alert)})", f"on {', '.join(places)}"]
    lines += [f"accepted: {reason}" for reason in wording.acceptance_reasons(alert)]
    for case in alert.cases[:most_cases]:
        before, after, outcome = wording.case_cells(case)
        name = f"{case.case} on {wording.where_measured(case)}" if len(places) > 1 else str(case.case)
        state = "" if case.state == alert.state else f" [{case.state}]"
        figures = f"{name}: {outcome}" if case.reason else f"{outcome:>8}  {before:>9} -> {after:<9}  {name}"
        lines.append(f"  {figures}{state}")
    if len(alert.cases) > most_cases:
        lines.append(f"  and {len(alert.cases) - most_cases:,} more")
    if command := wording.bisect_command(alert):
        lines.append(f"find the commit: {command}")
    return lines


def alert_json(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "commit": alert.commit,
        "previous_commit": alert.previous_commit,
        "subject": alert.subject,
        "commits_in_range": alert.commit_count,
        "direction": alert.direction,
        "state": alert.state,
        "cause": alert.cause,
        "explanation": wording.explanation(alert),
        "differences": list(map(asdict, alert.differences)),
        "gradual": alert.gradual,
        "ratio": alert.ratio,
        "bisect": wording.bisect_command(alert),
        "cases": list(map(_case_document, alert.cases)),
    }


def _case_document(case: Change) -> dict[str, Any]:
    return {
        "benchmark": case.benchmark,
        "params": case.decoded_params,
        "machine": case.machine,
        "env": case.env,
        "unit": case.series.unit,
        "before": case.before,
        "after": case.after,
        "ratio": case.ratio,
        "state": case.state,
        "cause": case.cause,
        "reason": case.reason,
        "accepted_because": case.accepted_because,
    }
