"""`run`: measures the commits that this machine has not measured yet, and settles fresh alerts."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field

from perf_history.analysis.alerts import Alert
from perf_history.errors import ExitCode, UserError
from perf_history.git import Commit, Repository
from perf_history.measure.messages import Catalog
from perf_history.measure.session import Rig, Session
from perf_history.params import CaseId
from perf_history.report.text import count, note
from perf_history.selection import Selection
from perf_history.store.schema import Row
from perf_history.workflows import coverage
from perf_history.workflows.asv_view import take_in_asv_results
from perf_history.workflows.history import current_alerts
from perf_history.workflows.measuring import broken, choose_cases, holding_device, measure, store_session
from perf_history.workflows.project import Project

_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class RunRequest:
    revisions: Sequence[str]
    selection: Selection
    rounds: int
    force: bool = False
    retry_failed: bool = False


@dataclass
class RunResult:
    rows: list[Row] = field(default_factory=list)
    new_alerts: list[Alert] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.INCOMPLETE if self.problems or broken(self.rows) else ExitCode.OK


def run(project: Project, rig: Rig, request: RunRequest) -> RunResult:
    named = named_commits(rig.repository, request.revisions)
    history = rig.repository.first_parent_history(named[-1].hash if named else project.branch_tip(rig.repository))
    result = RunResult(problems=take_in_asv_results(project))
    alerts = current_alerts(project)
    known = {(alert.id, alert.state) for alert in alerts}
    done = coverage.Coverage(project.store.read(coverage.COLUMNS), rig.machine, rig.env)

    with ExitStack() as stack:
        # The newest commit says which cases there are, so that a measured commit costs no import.
        with holding_device(rig):
            newest = stack.enter_context(rig.session(history[-1].hash))
        # A suite that no longer imports has not vanished: its cases have failed.
        unreadable = sorted(filter(newest.catalog.problem_of, done.latest_cases(history)))
        wanted = choose_cases(rig, request.selection, newest.catalog, unreadable)
        for commit in named or done.due_commits(history, wanted):
            measured = set() if request.force else done.measured(commit, successfully=request.retry_failed)
            if wanted and measured.issuperset(wanted):
                continue
            note(f"{commit.short} {commit.subject}")
            is_newest = commit == history[-1]
            with holding_device(rig), nullcontext(newest) if is_newest else rig.session(commit.hash) as session:
                own = [case for case in session.catalog.cases if case in request.selection]
                cases = [case for case in dict.fromkeys([*wanted, *own]) if case not in measured]
                rows = _measure_commit(project, rig, session, commit, cases, request)
                result.rows += rows
                result.problems += _unreported(session.catalog, commit, rows)

    if result.rows:
        alerts = current_alerts(project)
    if _confirm(project, rig, alerts, request, result):
        alerts = current_alerts(project)
    result.problems = list(dict.fromkeys([*result.problems, *project.store.problems]))
    result.new_alerts = [alert for alert in alerts if (alert.id, alert.state) not in known]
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


def _measure_commit(
    project: Project, rig: Rig, session: Session, commit: Commit, cases: Sequence[CaseId], request: RunRequest
) -> list[Row]:
    start = time.monotonic()
    measure(session, cases, request.rounds)
    rows = store_session(project, rig, session, commit, "run", request.selection.selects_everything)
    for row in broken(rows)[:_FAILURES_SHOWN]:
        note(f"  {row.status}: {CaseId(row.benchmark, row.params)}: {row.reason}")
    statuses = [row.status for row in rows]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    note(f"  {tally or 'nothing measured'} in {time.monotonic() - start:.0f} s")
    return rows


def _unreported(catalog: Catalog, commit: Commit, rows: Sequence[Row]) -> list[str]:
    reasons = {row.reason for row in rows}
    return [f"{commit.short}: {problem}" for problem in catalog.problems.values() if problem not in reasons]


def _confirm(project: Project, rig: Rig, alerts: Sequence[Alert], request: RunRequest, result: RunResult) -> bool:
    """Measures both sides of each unconfirmed alert again. False when there was none."""
    again: dict[str, set[CaseId]] = defaultdict(set)
    for alert in alerts:
        ours = (case for case in alert.cases if (case.machine, case.env) == (rig.machine, rig.env))
        cases = {case for case in (CaseId(case.benchmark, case.params) for case in ours) if case in request.selection}
        if alert.state == "unconfirmed" and cases:
            for name in (alert.previous_commit, alert.commit):
                again[name] |= cases
    commits = rig.repository.known(again)
    for commit in commits.values():
        note(f"{commit.short} again, to confirm a change in {count(len(again[commit.hash]), 'case')}")
        with holding_device(rig), rig.session(commit.hash) as session:
            measure(session, sorted(again[commit.hash]), request.rounds)
            result.rows += store_session(project, rig, session, commit, "run")
    return bool(commits)
