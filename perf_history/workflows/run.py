"""`run`: measures the commits that this machine has not measured yet, and settles fresh alerts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perf_history.analysis.history.alerts import Alert
from perf_history.fleet import planner
from perf_history.fleet.jobs import Finished, Fleet, Job
from perf_history.fleet.local import host_fleet
from perf_history.fleet.shard import Shard
from perf_history.measure import naming
from perf_history.measure.session import MeasureContext
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project.asv_results import take_in_asv_results
from perf_history.project.history import current_alerts
from perf_history.project.workspace import Workspace
from perf_history.report.text import count, note
from perf_history.store.schema import Row
from perf_history.system.errors import ExitCode, UserError
from perf_history.system.git import Commit, Repository
from perf_history.workflows.measuring import broken, choose_in_suite, finish_exports, store_results

_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class RunRequest:
    revisions: Sequence[str]
    selection: Selection
    rounds: int
    force: bool = False
    retry_failed: bool = False
    shard: Shard = field(default_factory=Shard)


@dataclass
class RunResult:
    rows: list[Row] = field(default_factory=list)
    new_alerts: list[Alert] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    machine: str = ""

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.INCOMPLETE if self.problems or broken(self.rows) else ExitCode.OK


def run(project: Workspace, context: MeasureContext, request: RunRequest) -> RunResult:
    with host_fleet(context) as fleet:
        return run_on(fleet, project, request)


def run_on(fleet: Fleet, project: Workspace, request: RunRequest) -> RunResult:
    project.store.check_writable()
    result = RunResult(problems=take_in_asv_results(project))
    if request.shard.count > 1:
        # A shard sees a history with holes, in which a change would be laid at the wrong commit's door.
        _measure_due(fleet, project, request, result)
    else:
        alerts = current_alerts(project)
        known = {(alert.id, alert.state) for alert in alerts}
        _measure_due(fleet, project, request, result)
        if result.rows:
            alerts = current_alerts(project)
        if _confirm(fleet, project, alerts, request, result):
            alerts = current_alerts(project)
        result.new_alerts = [alert for alert in alerts if (alert.id, alert.state) not in known]
    result.problems = list(dict.fromkeys([*result.problems, *project.store.problems]))
    return result


def named_commits(repository: Repository, revisions: Sequence[str]) -> list[Commit]:
    """Commits and ranges `A..B`, in the order given; a range is oldest first, along first parents."""
    commits: list[Commit] = []
    for revision in revisions:
        if "..." in revision:
            raise UserError(f"{revision}: write a range with two dots, as in A..B.")
        since, dots, tip = revision.partition("..")
        if not dots:
            commits.append(repository.resolve(revision.removesuffix("^!")))
        elif in_range := repository.first_parent_history(tip or "HEAD", since or "HEAD"):
            commits += in_range
        else:
            raise UserError(f"{revision} holds no commits. The older end comes first, and is not included.")
    return list(dict.fromkeys(commits))


def _measure_due(fleet: Fleet, project: Workspace, request: RunRequest, result: RunResult) -> None:
    repository, env = project.repository(), _env(project)
    named = named_commits(repository, request.revisions)
    history = repository.first_parent_history(named[-1].hash if named else project.branch_tip(repository))
    # The newest commit says which cases there are, so that a measured commit costs no import.
    newest = fleet.list_suite(history[-1])
    result.machine = newest.machine
    done = planner.RunPlanner(project.store.read(planner.COLUMNS), newest.machine, env)
    # A suite that no longer imports has not vanished: its cases have failed.
    unreadable = sorted(filter(newest.catalog.problem_of, done.latest_cases(history)))
    wanted = choose_in_suite(project.settings, request.selection, newest.catalog, unreadable)
    finish_exports(project, newest.catalog.descriptions())

    jobs = {}
    for commit in named or done.due_commits(history, wanted):
        measured = set() if request.force else done.measured(commit, successfully=request.retry_failed)
        if not wanted or not measured.issuperset(wanted):
            title = f"{commit.short} {commit.subject}"
            jobs[commit] = Job(commit, title, wanted, request.rounds, request.selection, measured)
    ours = request.shard.share_of(named or history)
    unstored = list(jobs)
    for finished in fleet.carry_out([job for commit, job in jobs.items() if commit in ours]):
        is_ahead = not named and finished.job.commit != unstored[0]
        _store(project, finished, result, unstored[0].hash if is_ahead else None)
        if not finished.is_lost:
            unstored.remove(finished.job.commit)
    order = {commit.hash: index for index, commit in enumerate(jobs)}
    result.rows.sort(key=lambda row: order[row.commit])


def _store(project: Workspace, finished: Finished, result: RunResult, planned_from: str | None = None) -> None:
    rows = [replace(row, planned_from=planned_from) for row in finished.harvest.rows]
    store_results(project, replace(finished.harvest, rows=rows))
    result.rows += rows
    result.problems += finished.problems
    for row in broken(rows)[:_FAILURES_SHOWN]:
        note(f"  {row.status}: {CaseId(row.benchmark, row.params)}: {row.reason}")
    if disturbances := [row.disturbance for row in rows if row.disturbance]:
        note(f"  in doubt, and left out of alerts: {count(len(disturbances), 'case')}, because {disturbances[0]}")
    if rows:
        tally = ", ".join(f"{number} {status}" for status, number in Counter(row.status for row in rows).items())
        card = f" on {rows[0].card}" if rows[0].card else ""
        note(f"  stored {finished.job.commit.short}: {tally} in {finished.seconds:.0f} s{card}")
    else:
        note("  nothing measured")


def _confirm(fleet: Fleet, project: Workspace, alerts: Sequence[Alert], request: RunRequest, result: RunResult) -> bool:
    """Measures both sides of each unconfirmed alert again. False when there was none."""
    again: dict[str, set[CaseId]] = defaultdict(set)
    track = (result.machine, _env(project))
    for alert in alerts:
        ours = (case for case in alert.cases if (case.machine, case.env) == track)
        cases = {case for case in (CaseId(case.benchmark, case.params) for case in ours) if case in request.selection}
        if alert.state == "unconfirmed" and cases:
            for name in (alert.previous_commit, alert.commit):
                again[name] |= cases
    jobs = []
    for name, commit in project.repository().known(again).items():
        title = f"{commit.short} again, to confirm a change in {count(len(again[name]), 'case')}"
        jobs.append(Job(commit, title, sorted(again[name]), request.rounds))
    # On one card, or the difference between two cards could pass for the change.
    for finished in fleet.carry_out(jobs, on_one_card=True):
        _store(project, finished, result)
    return bool(jobs)


def _env(project: Workspace) -> str:
    return naming.environment_name(project.settings, naming.matrix_variables(project.settings))
