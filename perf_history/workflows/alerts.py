"""What `alerts`, `accept` and `report` do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perf_history.analysis.history.alerts import Alert, narrowed
from perf_history.analysis.history.series import Series
from perf_history.analysis.history.triage import Accepted
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project import triage_file
from perf_history.project.asv_results import take_in_asv_results
from perf_history.project.history import Analysis, analyse, off_branch_history, triage_path
from perf_history.project.workspace import Workspace
from perf_history.report.alerts.markdown import alerts_markdown
from perf_history.report.alerts.terminal import alerts_document, print_alerts, print_overview
from perf_history.report.text import count, note, print_json, printable
from perf_history.system import atomic
from perf_history.system.errors import ExitCode, UserError, suggestion


@dataclass(frozen=True)
class Query:
    """Which cases to show, and by which limits to judge them."""

    expression: str | None = None
    machine: str | None = None
    threshold: float | None = None
    min_delta_us: float | None = None

    def options(self) -> list[str]:
        """As on the command line."""
        flags = {
            "-K": self.expression,
            "--machine": self.machine,
            "--threshold": None if self.threshold is None else f"{self.threshold * 100:.10g}%",
            "--min-delta-us": self.min_delta_us,
        }
        return [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]


def list_alerts(
    project: Workspace, query: Query, *, as_json: bool, markdown: Path | None, check: bool, show_all: bool
) -> ExitCode:
    analysis, is_complete = _look_up(project, query)
    if markdown is not None:
        if markdown.is_dir():
            raise UserError(f"--markdown: {markdown} is a folder. Name a file.")
        atomic.write_text(markdown, alerts_markdown(analysis.alerts))
    if as_json:
        print_json(alerts_document(analysis.alerts, analysis.history))
    else:
        print_alerts([alert for alert in analysis.alerts if show_all or alert.is_active], every_case=show_all)
        print_overview(analysis.alerts, analysis.history, show_all)
    if not is_complete:
        return ExitCode.INCOMPLETE
    return ExitCode.REGRESSION if check and any(alert.fails_check for alert in analysis.alerts) else ExitCode.OK


def accept_alert(project: Workspace, query: Query, alert_id: str, reason: str) -> ExitCode:
    if not reason.strip():
        raise UserError("--reason is empty. Say why the change is intended: the next reader will want to know.")
    analysis, is_complete = _look_up(project, query)
    alert = _alert_named(alert_id, analysis.alerts)
    cases = [case for case in alert.cases if case.state != "accepted"]
    if cases:
        ratios = {case.series.key: case.ratio for case in cases}
        reason = reason.strip().encode(errors="replace").decode()
        accepted = Accepted(alert.previous_commit, alert.commit, alert.direction, reason, ratios)
        triage_file.add_acceptance(triage_path(project), accepted)
        print(printable(f"Accepted {alert.id} for {count(len(cases), 'case')}. Commit {triage_path(project)}."))
    else:
        print(printable(f"{alert.id} is already accepted: {alert.cases[0].accepted_because}"))
    return ExitCode.OK if is_complete else ExitCode.INCOMPLETE


def build_report(project: Workspace, query: Query, out: Path | None) -> ExitCode:
    from perf_history.report.site import build, columns, folder

    settings = project.settings
    target = (out or settings.folder / ".perf-history" / "site").resolve()
    folder.check_replaceable(target)
    analysis, is_complete = _look_up(project, query, columns.MORE_COLUMNS)
    if off_branch := off_branch_history(analysis, settings.limits):
        selection = Selection(query.expression)
        series = [
            one for one in off_branch.series if query.machine in (None, one.key.machine) and _case(one) in selection
        ]
        off_branch = replace(off_branch, series=series)
    # Without a configuration the project is named for the current folder, which says nothing about the store.
    name = settings.project if settings.path.is_file() else "Benchmarks"
    about = build.About(name, settings.show_commit_url, project.store.source, query.options(), is_complete)
    told = len(project.store.problems)
    warnings = build.write_site(target, analysis.history, analysis.alerts, about, off_branch)
    # Only the site reads kernel sources, so a damaged one shows only now.
    for message in [*project.store.problems[told:], *warnings]:
        note(message)
    print_overview(analysis.alerts, analysis.history, show_all=True)
    print(target / folder.PAGE)
    return ExitCode.OK if is_complete and not project.store.problems else ExitCode.INCOMPLETE


def _look_up(project: Workspace, query: Query, more_columns: Sequence[str] = ()) -> tuple[Analysis, bool]:
    """The analysis for the chosen cases, and whether every input could be read."""
    selection = Selection(query.expression)
    unreadable = take_in_asv_results(project)
    if not project.store.folder.is_dir() and not project.takes_in_asv_results:
        raise UserError(f"There is no store at {project.store.folder}.")
    # The whole history is analysed whatever is shown, so that an alert has one id under every filter.
    project = project.with_limits(query.threshold, query.min_delta_us)
    analysis = analyse(project, project.settings.limits, more_columns)
    unreadable = [*unreadable, *project.store.problems]
    for message in [*unreadable, *analysis.warnings]:
        note(message)

    series = analysis.history.series
    if query.machine is not None:
        machines = {one.key.machine for one in series}
        if query.machine not in machines:
            raise UserError(f"The history has no machine {query.machine!r}. {suggestion(query.machine, machines)}")
        series = [one for one in series if one.key.machine == query.machine]
    if not selection.selects_everything:
        cases = set(selection.choose(set(map(_case, series))))
        series = [one for one in series if _case(one) in cases]
    keys = {one.key for one in series}
    alerts = narrowed(analysis.alerts, lambda case: case.series.key in keys)
    return replace(analysis, history=replace(analysis.history, series=series), alerts=alerts), not unreadable


def _case(series: Series) -> CaseId:
    return CaseId(series.key.benchmark, series.key.params)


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
