"""Asks git for the order of the stored commits, and for the `Perf-Accept` trailers along the branch."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from perf_history.analysis.history.timeline import Timeline, TimelineCommit, build_timeline
from perf_history.model.acceptance import TRAILER, Acceptance, parse_acceptances
from perf_history.system.git import Commit, Repository


def read_timeline(rows: pd.DataFrame, repository: Repository | None, tip: str) -> Timeline:
    by_commit = rows[["commit_date", "commit_subject", "measured_at"]].groupby(
        rows["commit"], observed=True, sort=False
    )
    stored = by_commit.first().assign(measured_at=by_commit["measured_at"].min())
    stored = stored.sort_values("measured_at", kind="stable")  # decides between commits of the same date
    dates = stored["commit_date"].fillna(stored["measured_at"])
    recorded = [
        TimelineCommit(
            str(name), None if pd.isna(date) else date.to_pydatetime(), "" if pd.isna(subject) else subject, False
        )
        for name, date, subject in zip(stored.index, dates, stored["commit_subject"], strict=True)
    ]
    tracked = rows["commit"][~rows["origin"].isin(["gate", "bisect"])].unique()
    trial_only = {entry.hash for entry in recorded} - set(tracked)
    if repository is None:
        return build_timeline([], recorded, {}, trial_only)
    branch = [_entry(commit) for commit in repository.first_parent_history(tip)]
    others = repository.known({entry.hash for entry in recorded} - {entry.hash for entry in branch})
    return build_timeline(branch, recorded, {name: _entry(commit) for name, commit in others.items()}, trial_only)


def _entry(commit: Commit) -> TimelineCommit:
    return TimelineCommit(commit.hash, commit.date, commit.subject, in_git=True)


def read_trailers(
    repository: Repository, tip: str, timeline: Timeline
) -> tuple[dict[int, list[Acceptance]], dict[int, list[str]]]:
    """By position: the acceptances of each commit and of those that it merged, and messages about malformed ones."""
    tip = repository.resolve(tip).hash
    commits = repository.known(repository.text("rev-list", "-i", f"--grep=^{TRAILER}", tip, "--").split())
    positions = {name: timeline.position_of[name] for name in commits if name in timeline.position_of}
    if len(positions) < len(commits):
        positions = _merged_at(repository, tip, timeline.entries)
    acceptances: dict[int, list[Acceptance]] = defaultdict(list)
    problems: dict[int, list[str]] = defaultdict(list)
    for commit in commits.values():
        found, malformed = parse_acceptances(commit.message, f"commit {commit.short}")
        acceptances[positions[commit.hash]] += found
        problems[positions[commit.hash]] += malformed
    return acceptances, problems


def _merged_at(repository: Repository, tip: str, entries: Sequence[TimelineCommit]) -> dict[str, int]:
    """For every ancestor of `tip`, the position of the branch's first commit that contains it."""
    lines = map(str.split, repository.text("rev-list", "--parents", tip, "--").splitlines())
    parents = {name: rest for name, *rest in lines}
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        pending = [entry.hash] if entry.in_git else []
        while pending:
            if (name := pending.pop()) not in positions:
                positions[name] = position
                pending += parents.get(name, [])
    return positions
