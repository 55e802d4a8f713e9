"""Reads a project's history from its store, git and the triage file, and finds the alerts in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from perf_history.analysis.history import spread
from perf_history.analysis.history.absence.outages import outages
from perf_history.analysis.history.absence.retired import retired_machines
from perf_history.analysis.history.alerts import Alert, group_changes, narrowed
from perf_history.analysis.history.branches import across_branches
from perf_history.analysis.history.disturbed import unjudged_warnings
from perf_history.analysis.history.ids import with_earlier_ids
from perf_history.analysis.history.intent import with_acceptances
from perf_history.analysis.history.levels import level_changes
from perf_history.analysis.history.series import COLUMNS, History, build_history
from perf_history.analysis.history.timeline import Timeline
from perf_history.analysis.history.triage import Triage
from perf_history.analysis.notices.notices import with_told_ids
from perf_history.model.case import SeriesKey
from perf_history.model.limits import LimitRules
from perf_history.model.selection import Selection
from perf_history.project import declared_names, triage_file
from perf_history.project.branches import absence, first_parents, fork_of, tracked_branches
from perf_history.project.commits import full_name, read_timeline, read_trailers
from perf_history.project.gate_acceptances import gate_acceptances
from perf_history.project.suite_edits import SuiteEdits
from perf_history.project.workspace import Workspace
from perf_history.system.commits import starting_with
from perf_history.system.errors import UserError, prefixed, suggestion
from perf_history.system.git import Repository
from perf_history.system.progress import LOG

# Samples are the bulk of a store, so only those of each machine's newest commits are read.
_COMMITS_FOR_SPREAD = 8


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    history: History
    alerts: list[Alert]
    warnings: list[str]
    triage: Triage
    problems: Sequence[str] = ()  # what could not be read
    branch: str | None = None  # that of `history`. None in a project that tracks one branch
    is_unmeasured: bool = False  # since that branch forked
    branches: Sequence["Analysis"] = ()  # each branch's own, where `alerts` joins theirs
    absent_branches: Sequence[str] = ()  # tracked, and not in this clone
    round_spreads: Mapping[SeriesKey, float] = field(default_factory=dict)

    def history_of(self, alert: Alert) -> History:
        """The one that the alert's positions refer to."""
        branch = alert.on_each_branch[0].branch
        return next((one.history for one in self.branches if one.branch == branch), self.history)


def analyse(project: Workspace, more_columns: Sequence[str] = (), until: str | None = None) -> Analysis:
    """Of one branch, without what is known of the commits after `until`."""
    triage = triage_file.read_triage(project.triage_path)
    rows = project.store.read(list(dict.fromkeys([*COLUMNS, *declared_names.COLUMNS, *more_columns])), categorical=True)
    declared = declared_names.declared_in(rows)
    rows = declared_names.joined(rows, declared)
    repository = project.repository_if_any() if project.is_on_first_branch else project.repository()
    tip = project.branch_tip(repository) if repository else "HEAD"
    if repository and not repository.find(tip):
        repository = None
    fork = fork_of(project, repository) if repository else None
    timeline = read_timeline(rows, repository, tip, fork, project.branch or project.settings.branch)
    if until and until in timeline.position_of:
        later = [name for name, position in timeline.position_of.items() if position > timeline.position_of[until]]
        rows = rows[~rows["commit"].isin(later)].reset_index(drop=True)
    history = build_history(rows, timeline, triage, project.settings.limits)

    spreads = _round_spreads(project, history, triage)
    changes = [*level_changes(history, spreads), *outages(history)]
    if repository:
        changes = list(map(SuiteEdits(repository, tip, project.settings, history).placed, changes))
    alerts = with_earlier_ids(group_changes(changes, timeline), history)
    alerts = with_told_ids(alerts, history, (one for receipt in project.store.receipts() for one in receipt.notices))
    trailers, malformed = read_trailers(repository, tip, timeline) if repository and alerts else ({}, {})
    with prefixed(project.triage_path):
        triage = _with_full_names(triage, timeline, repository)
    from_gates = gate_acceptances(repository, history, alerts) if repository else []
    accepted = (*from_gates, *(declared_names.followed(one, declared) for one in triage.accepted))
    alerts = with_acceptances(alerts, timeline, replace(triage, accepted=accepted), trailers)
    alerts = [replace(alert, project_arguments=project.arguments, branch=project.branch) for alert in alerts]

    warnings = [problem for alert in alerts if alert.fails_check for problem in malformed.get(alert.span.last, [])]
    warnings += [] if until else _idle_decisions(triage, history, project, repository)
    warnings += unjudged_warnings(history)
    if timeline.off_branch and not history.series:
        warnings.append(
            f"No measured commit is on {tip}, the branch whose history is shown: see `branches` in asv's settings."
        )
    newest, last = history.points.position.max(initial=0), len(timeline.entries) - 1
    if is_unmeasured := bool(fork and newest <= timeline.position_of[fork.hash] < last):
        warnings.append(f"No commit of {project.branch} is measured since it forked. `perf-history run` does that.")
    return Analysis(
        history, alerts, warnings, triage, branch=project.branch, is_unmeasured=is_unmeasured, round_spreads=spreads
    )


def look_up(
    project: Workspace,
    selection: Selection,
    machine: str | None,
    more_columns: Sequence[str] = (),
    *,
    env: str | None = None,
) -> Analysis:
    """For the chosen cases, with plain asv's results. An alert has one id under every filter.

    The history is that of the first branch, and the alerts are those of all. `branches` holds each one's own.
    """
    problems = project.asv_results.pull()
    if not project.store.folder.is_dir() and not project.takes_in_asv_results:
        raise UserError(f"There is no store at {project.store.folder}.")
    tracked = tracked_branches(project)
    analyses = [analyse(one, more_columns) for one in tracked.projects]
    # Its alerts are in the store, and nobody here can see them.
    unseen = [name for name in tracked.absent if (analyses[0].history.rows["side_branch"] == name).any()]
    problems += [*project.store.problems, *map(absence, unseen)]
    absences = [absence(name) for name in tracked.absent if name not in unseen]
    for message in dict.fromkeys([*problems, *absences, *(text for one in analyses for text in one.warnings)]):
        LOG.warning(message)

    keys = {series.key for one in analyses for series in one.history.series}
    if machine is not None and machine not in (machines := {key.machine for key in keys}):
        raise UserError(f"The history has no machine {machine!r}. {suggestion(machine, machines)}")
    keys = {key for key in keys if machine in (None, key.machine)}
    if env is not None and env not in (envs := {key.env for key in keys}):
        raise UserError(f"{machine or 'The history'} has no environment {env!r}. {suggestion(env, envs)}")
    if not selection.selects_everything:
        selection.choose({key.case for key in keys if env in (None, key.env)})
    found = joined([replace(filtered(one, selection, machine, env), problems=problems) for one in analyses])
    return replace(found, warnings=[*absences, *found.warnings], absent_branches=tracked.absent)


def joined(branches: Sequence[Analysis]) -> Analysis:
    return replace(
        branches[0],
        alerts=across_branches([(one.history.timeline, one.alerts) for one in branches]),
        warnings=list(dict.fromkeys(text for one in branches for text in one.warnings)),
        branches=branches,
    )


def filtered(analysis: Analysis, selection: Selection, machine: str | None, env: str | None) -> Analysis:
    series = [one for one in analysis.history.series if machine in (None, one.key.machine)]
    series = [one for one in series if env in (None, one.key.env)]
    retired = retired_machines(analysis.history, series)
    if not selection.selects_everything:
        series = [one for one in series if one.key.case in selection]
    keys = {one.key for one in series}
    alerts = narrowed(analysis.alerts, lambda case: case.key in keys)
    left_out = {case.key[:2] for alert in alerts if alert.fails_check for case in alert.current_cases} & retired
    notes = [
        f"{name} / {env} has stopped measuring {analysis.branch or 'the branch'}, "
        "so its open alerts do not fail --check."
        for name, env in sorted(left_out)
    ]
    for note in notes:
        LOG.warning(note)
    alerts = [
        alert.with_cases(replace(case, is_retired=case.key[:2] in retired) for case in alert.cases) for alert in alerts
    ]
    history = replace(analysis.history, series=series)
    return replace(analysis, history=history, alerts=alerts, warnings=analysis.warnings + notes)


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
    return build_history(rows, Timeline(entries, position_of, []), analysis.triage, rules, of_a_branch=False)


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


def _idle_decisions(triage: Triage, history: History, project: Workspace, repository: Repository | None) -> list[str]:
    """A misspelt run or commit would otherwise do nothing, in silence."""
    path, unknown = project.triage_path, {one.commit for one in triage.accepted} - history.timeline.position_of.keys()
    if unknown and repository:
        unknown.difference_update(first_parents(project, repository, project.settings.branches))
    return [
        *(
            f"{path}, exclude {number}: leaves out nothing in this store."
            for number, exclusion in enumerate(triage.exclusions, start=1)
            if not triage.excluded_by(exclusion, history.rows).any()
        ),
        *(
            f"{path}, accept {number}: the commit {accepted.commit} is not in this history."
            for number, accepted in enumerate(triage.accepted, start=1)
            if accepted.commit in unknown
        ),
    ]
