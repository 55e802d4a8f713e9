"""Alerts for the terminal."""

from perf_history.analysis.history.alerts import Alert
from perf_history.report.alerts import wording
from perf_history.system.text import printable

_CASES_SHOWN = 6


def format_alert(alert: Alert, every_case: bool = False) -> str:
    details = _details(alert, len(alert.cases) if every_case else _CASES_SHOWN)
    lines = [f"{alert.id}  {alert.state}: {wording.headline(alert)}", *(f"  {line}" for line in details)]
    return "".join(f"{printable(line)}\n" for line in lines)


def _details(alert: Alert, most_cases: int) -> list[str]:
    places = list(dict.fromkeys(map(wording.where_measured, alert.cases)))
    lines = [wording.place(alert), f"cause: {alert.cause} ({wording.explanation(alert)})", f"on {', '.join(places)}"]
    lines += filter(None, [wording.verification(alert)])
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
