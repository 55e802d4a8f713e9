"""Reads a project's history from its store, git and the triage file, and finds the alerts in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from perf_history.analysis.history import spread
from perf_history.analysis.history.alerts import Alert, group_changes, narrowed
from perf_history.analysis.history.disturbed import unjudged_warnings
from perf_history.analysis.history.ids import with_earlier_ids
from perf_history.analysis.history.intent import with_acceptances
from perf_history.analysis.history.levels import level_changes
from perf_history.analysis.history.outages import outages
from perf_history.analysis.history.retired import retired_machines
from perf_history.analysis.history.series import COLUMNS, History, build_history
from perf_history.analysis.history.timeline import Timeline
from perf_history.analysis.history.triage import Triage
from perf_history.model.case import SeriesKey
from perf_history.model.limits import LimitRules
from perf_history.model.selection import Selection
from perf_history.project import declared_names, triage_file
from perf_history.project.commits import full_name, read_timeline, read_trailers
from perf_history.project.gate_acceptances import gate_acceptances
from perf_history.project.suite_edits import SuiteEdits
from perf_history.project.workspace import Workspace
from perf_history.system.commits import starting_with
from perf_history.system.errors import UserError, prefixed, suggestion
from perf_history.system.git import Repository
from perf_history.system.progress import LOG
from perf_history.system.text import as_arguments

# Samples are the bulk of a store, so only those of each machine's newest commits are read.
_COMMITS_FOR_SPREAD = 8


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    history: History
    alerts: list[Alert]
    warnings: list[str]
    triage: Triage
    problems: Sequence[str] = ()  # what could not be read


def analyse(project: Workspace, more_columns: Sequence[str] = ()) -> Analysis:
    triage = triage_file.read_triage(project.triage_path)
    rows = project.store.read(list(dict.fromkeys([*COLUMNS, *declared_names.COLUMNS, *more_columns])), categorical=True)
    declared = declared_names.declared_in(rows)
    rows = declared_names.joined(rows, declared)
    repository = project.repository_if_any()
    tip = project.branch_tip(repository) if repository else "HEAD"
    if repository and not repository.find(tip):
        repository = None
    timeline = read_timeline(rows, repository, tip)
    history = build_history(rows, timeline, triage, project.settings.limits)

    changes = [*level_changes(history, _round_spreads(project, history, triage)), *outages(history)]
    if repository:
        changes = list(map(SuiteEdits(repository, tip, project.settings, history).placed, changes))
    alerts = with_earlier_ids(group_changes(changes, timeline), history)
    trailers, malformed = read_trailers(repository, tip, timeline) if repository and alerts else ({}, {})
    with prefixed(project.triage_path):
        triage = _with_full_names(triage, timeline, repository)
    from_gates = gate_acceptances(repository, history, alerts) if repository else []
    accepted = (*from_gates, *(declared_names.followed(one, declared) for one in triage.accepted))
    alerts = with_acceptances(alerts, timeline, replace(triage, accepted=accepted), trailers)
    alerts = [replace(alert, project_arguments=tuple(as_arguments(project.flags))) for alert in alerts]

    warnings = [problem for alert in alerts if alert.fails_check for problem in malformed.get(alert.span.last, [])]
    warnings += _idle_decisions(triage, history, project.triage_path)
    warnings += unjudged_warnings(history)
    if timeline.off_branch and not history.series:
        warnings.append(
            f"No measured commit is on {tip}, the branch whose history is shown: see `branches` in asv's settings."
        )
    return Analysis(history, alerts, warnings, triage)


def look_up(
    project: Workspace, selection: Selection, machine: str | None, more_columns: Sequence[str] = ()
) -> Analysis:
    """For the chosen cases, with plain asv's results. An alert has one id under every filter."""
    problems = project.asv_results.pull()
    if not project.store.folder.is_dir() and not project.takes_in_asv_results:
        raise UserError(f"There is no store at {project.store.folder}.")
    analysis = analyse(project, more_columns)
    problems += project.store.problems
    for message in [*problems, *analysis.warnings]:
        LOG.warning(message)

    series = analysis.history.series
    if machine is not None:
        if machine not in (machines := {one.key.machine for one in series}):
            raise UserError(f"The history has no machine {machine!r}. {suggestion(machine, machines)}")
        series = [one for one in series if one.key.machine == machine]
    retired = retired_machines(analysis.history, series)
    if not selection.selects_everything:
        cases = set(selection.choose({one.key.case for one in series}))
        series = [one for one in series if one.key.case in cases]
    keys = {one.key for one in series}
    alerts = narrowed(analysis.alerts, lambda case: case.key in keys)
    left_out = {case.key[:2] for alert in alerts if alert.fails_check for case in alert.current_cases} & retired
    notes = [
        f"{name} / {env} has stopped measuring the branch, so its open alerts do not fail --check."
        for name, env in sorted(left_out)
    ]
    for note in notes:
        LOG.warning(note)
    alerts = [
        alert.with_cases(replace(case, is_retired=case.key[:2] in retired) for case in alert.cases) for alert in alerts
    ]
    history = replace(analysis.history, series=series)
    return replace(analysis, history=history, alerts=alerts, warnings=analysis.warnings + notes, problems=problems)


def off_branch_history(analysis: Analysis, rules: LimitRules) -> History | None:
    """The values of the commits that the history leaves out, such as a pull request's, in no order."""
    rows, timeline = analysis.history.rows, analysis.history.timeline
    entries = list({entry.hash: entry for entry in timeline.off_branch}.values())
    if not entries:
        return None
    position_of = {entry.hash: position for position, entry in enumerate(entries)}
    hashes, rows = sorted(position_of), rows[rows["position"] < 0]
    for stored in set(rows["commit"].unique()) - set(position_of):
        position_of[stored] = position_of[starting_with(stored, hashes)[0]]
    # Whichever command measured them, there is no suite of the branch to hold them to.
    return build_history(rows.assign(origin="run"), Timeline(entries, position_of, []), analysis.triage, rules)


def _round_spreads(project: Workspace, history: History, triage: Triage) -> dict[SeriesKey, float]:
    rows = history.rows
    newest = {
        position
        for series in history.series
        for position in history.points.position[series.points][-_COMMITS_FOR_SPREAD:].tolist()
    }
    commits = rows["commit"][np.isin(rows["position"], list(newest))].unique().tolist()
    return spread.round_spreads(triage.renamed(project.store.read(spread.COLUMNS, commits, categorical=True)))


def _with_full_names(triage: Triage, timeline: Timeline, repository: Repository | None) -> Triage:
    def full(name: str) -> str:
        return full_name(name, timeline.position_of, repository) or name

    accepted = (
        replace(one, previous_commit=full(one.previous_commit), commit=full(one.commit)) for one in triage.accepted
    )
    return replace(triage, accepted=tuple(accepted))


def _idle_decisions(triage: Triage, history: History, path: Path) -> list[str]:
    """A misspelt run or commit would otherwise do nothing, in silence."""
    return [
        *(
            f"{path}, exclude {number}: leaves out nothing in this store."
            for number, exclusion in enumerate(triage.exclusions, start=1)
            if not triage.excluded_by(exclusion, history.rows).any()
        ),
        *(
            f"{path}, accept {number}: the commit {accepted.commit} is not in this history."
            for number, accepted in enumerate(triage.accepted, start=1)
            if accepted.commit not in history.timeline.position_of
        ),
    ]
