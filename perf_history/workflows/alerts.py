"""`alerts`: lists the changes in the history."""

from perf_history.model.selection import Selection
from perf_history.project.history import look_up
from perf_history.project.workspace import Workspace
from perf_history.results.alerts import AlertsResult


def alerts(project: Workspace, selection: Selection, machine: str | None, *, check: bool = False) -> AlertsResult:
    return AlertsResult(**vars(look_up(project, selection, machine)), check=check)
