"""`accept`: records in the triage file that an alert's change is intended."""

from collections.abc import Sequence
from typing import NamedTuple

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.triage import Accepted
from perf_history.model.selection import Selection
from perf_history.project import triage_file
from perf_history.project.history import look_up
from perf_history.project.workspace import Workspace
from perf_history.system.errors import ExitCode, UserError
from perf_history.system.text import count, storable


class AcceptResult(NamedTuple):
    message: str
    exit_code: ExitCode


def accept(project: Workspace, selection: Selection, machine: str | None, alert_id: str, reason: str) -> AcceptResult:
    if not reason.strip():
        raise UserError("--reason is empty. Say why the change is intended: the next reader will want to know.")
    found = look_up(project, selection, machine)
    alert = _alert_named(alert_id, found.alerts)
    message = f"{alert.id} is already accepted: {alert.cases[0].accepted_because}"
    if ratios := {case.key: case.ratio for case in alert.cases if case.state != "accepted"}:
        accepted = Accepted(alert.previous_commit, alert.commit, alert.direction, storable(reason.strip()), ratios)
        triage_file.add_acceptance(project.triage_path, accepted)
        message = f"Accepted {alert.id} for {count(len(ratios), 'case')}. Commit {project.triage_path}."
    return AcceptResult(message, ExitCode.INCOMPLETE if found.problems else ExitCode.OK)


def _alert_named(name: str, alerts: Sequence[Alert]) -> Alert:
    prefix = name.strip().lower()
    fitting = [alert for alert in alerts if prefix and alert.id.startswith(prefix)]
    if len(fitting) > 1:
        raise UserError(f"{name} fits several alerts: {', '.join(alert.id for alert in fitting)}. Give more digits.")
    if fitting:
        return fitting[0]
    if at_commit := [alert.id for alert in alerts if prefix and alert.commit.startswith(prefix)]:
        raise UserError(f"{name} is a commit, not an alert. Its alerts: {', '.join(at_commit)}.")
    raise UserError(
        f"There is no alert {name!r}. `perf-history alerts` lists them; give both commands the same limits and filters."
    )
