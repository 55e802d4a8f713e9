"""Reads a project's history from its store, git and the triage file, and finds the alerts in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from perf_history.analysis.history import spread
from perf_history.analysis.history.alerts import Alert, group_changes
from perf_history.analysis.history.changes import level_changes
from perf_history.analysis.history.disturbed import unjudged_warnings
from perf_history.analysis.history.intent import with_acceptances
from perf_history.analysis.history.outages import outages
from perf_history.analysis.history.series import COLUMNS, History, build_history
from perf_history.analysis.history.timeline import Timeline, starting_with
from perf_history.analysis.history.triage import SeriesKey, Triage
from perf_history.model.limits import LimitRules
from perf_history.project import triage_file
from perf_history.project.commits import read_timeline, read_trailers
from perf_history.project.workspace import Workspace
from perf_history.system.errors import UserError
from perf_history.system.git import Repository

# Samples are the bulk of a store, so only those of each machine's newest commits are read.
_COMMITS_FOR_SPREAD = 8


@dataclass(frozen=True)
class Analysis:
    history: History
    alerts: list[Alert]
    warnings: list[str]
    triage: Triage = field(default_factory=Triage)


def current_alerts(project: Workspace) -> list[Alert]:
    """Every alert in the store as it is now, in any state, newest first."""
    return analyse(project, project.settings.limits).alerts


def triage_path(project: Workspace) -> Path:
    return project.settings.folder / triage_file.FILE_NAME


def analyse(project: Workspace, rules: LimitRules, more_columns: Sequence[str] = ()) -> Analysis:
    triage = triage_file.read_triage(triage_path(project))
    rows = project.store.read([*COLUMNS, *more_columns], categorical=True)
    repository = project.repository_if_any()
    tip = project.branch_tip(repository) if repository else "HEAD"
    if repository and not repository.find(tip):
        repository = None
    timeline = read_timeline(rows, repository, tip)
    history = build_history(rows, timeline, triage, rules)

    changes = [*level_changes(history, _round_spreads(project, history, triage)), *outages(history)]
    alerts = group_changes(changes, timeline)
    trailers, malformed = read_trailers(repository, tip, timeline) if repository and alerts else ({}, {})
    try:
        triage = _with_tags_resolved(triage, timeline, repository)
        alerts = with_acceptances(alerts, timeline, triage, trailers)
    except UserError as error:
        raise UserError(f"{triage_path(project)}: {error}") from None

    warnings = [problem for alert in alerts if alert.fails_check for problem in malformed.get(alert.span.last, [])]
    warnings += _idle_decisions(triage, history, triage_path(project))
    warnings += unjudged_warnings(history)
    if timeline.off_branch and not history.series:
        warnings.append(
            f"No measured commit is on {tip}, the branch whose history is shown: see `branches` in asv's settings."
        )
    return Analysis(history, alerts, warnings, triage)


def off_branch_history(analysis: Analysis, rules: LimitRules) -> History | None:
    """The values of the commits that the history leaves out, such as a pull request's, in no order."""
    rows, timeline = analysis.history.rows, analysis.history.timeline
    entries = list({entry.hash: entry for entry in timeline.off_branch}.values())
    if not entries:
        return None
    position_of = {entry.hash: position for position, entry in enumerate(entries)}
    hashes, rows = sorted(position_of), rows[rows["position"] < 0]
    for stored in set(rows["commit"].unique()) - set(position_of):
        position_of[stored] = position_of[starting_with(stored.lower(), hashes)[0]]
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


def _with_tags_resolved(triage: Triage, timeline: Timeline, repository: Repository | None) -> Triage:
    def resolved(name: str) -> str:
        commit = repository.find(name) if repository and timeline.locate(name) is None else None
        return commit.hash if commit else name

    accepted = [
        replace(entry, previous_commit=resolved(entry.previous_commit), commit=resolved(entry.commit))
        for entry in triage.accepted
    ]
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
            if history.timeline.locate(accepted.commit) is None
        ),
    ]
