"""Carries an acceptance from a pull request's text, which git does not keep, to the history.

The gate stores it with the ids of the patches that it judged. Those survive a merge, a rebase and a squash.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.intent import accepting
from perf_history.analysis.history.series import History
from perf_history.analysis.history.triage import Accepted, Direction
from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.model.acceptance import parse_acceptances
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement, new_run_id
from perf_history.project.workspace import Workspace
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.system.git import Repository, run_git
from perf_history.system.progress import LOG
from perf_history.system.text import storable

# One line of context tells the same edit in two places apart, and seldom changes in a rebase.
_PATCH = ("-p", "-U1", "--full-index", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv")
_PREFIXES = ("--src-prefix=a/", "--dst-prefix=b/")


def remember_acceptances(
    project: Workspace, track: tuple[str, str], base: Commit, head: Commit, text: str, verdicts: Iterable[CaseVerdict]
) -> None:
    """Stores a row for each case that was accepted, and that a line of `text` selects.

    `track` is the machine and the environment.
    """
    lines, _ = parse_acceptances(text, "")
    accepted = [verdict for verdict in verdicts if verdict.verdict == "accepted"]
    reasons = {one.case: line.reason for one in accepted for line in lines if one.case in line.selection}
    if not reasons or base == head or not project.can_store():
        return
    repository = project.repository()
    whole = run_git(repository.root, "diff", *_PATCH, *_PREFIXES, base.hash, head.hash, "--")
    commits = [commit.hash for commit in repository.all_commits(head.hash, base.hash)]
    patches = [*repository.text("patch-id", "--stable", stdin=whole.decode(errors="replace")).split()[:1]]
    patches += _patch_ids(repository, commits).values()
    run_id, now = new_run_id(), datetime.now(UTC)
    rows = [
        Measurement(
            run_id=run_id,
            origin="gate",
            commit=head.hash,
            commit_date=head.date,
            commit_subject=head.subject,
            measured_at=now,
            machine=track[0],
            env=track[1],
            benchmark=one.case.benchmark,
            params=one.case.params,
            unit=one.unit,
            status="skipped",
            reason=storable(reasons[one.case]),
            acceptance=json.dumps(
                {
                    "direction": "slower" if one.change else "missing",
                    "ratio": one.change.ratio if one.change else None,
                    "patches": patches,
                }
            ),
        )
        for one in accepted
        if one.case in reasons
    ]
    try:
        project.store.add(rows)
    except (UserError, OSError) as error:
        LOG.warning(f"The pull request's acceptance is not stored, so the history will not know it. {error}")


def gate_acceptances(repository: Repository, history: History, alerts: Sequence[Alert]) -> list[Accepted]:
    """As entries of the triage file, for the alerts whose commits hold a patch that a gate accepted."""
    stored: dict[tuple[CaseId, Direction], list[tuple[set[str], float | None, str]]] = defaultdict(list)
    for row in np.flatnonzero(history.rows["acceptance"].notna().to_numpy() & history.is_included).reshape(-1, 1):
        benchmark, params, reason, text = (
            "".join(history.labels(name, row)) for name in ("benchmark", "params", "reason", "acceptance")
        )
        with suppress(ValueError, TypeError, KeyError, RecursionError):  # another tool's column of that name
            known = json.loads(text)
            ratio = None if known["ratio"] is None else float(known["ratio"])
            stored[CaseId(benchmark, params), known["direction"]].append((set(known["patches"]), ratio, reason))
    accepted = []
    for alert in alerts:
        cases = [case for case in alert.cases if (case.case, case.direction) in stored and case.follows_a_commit]
        entries = history.timeline.entries[alert.span.previous + 1 : alert.span.last + 1]
        landed = _patch_ids(repository, [entry.hash for entry in entries if entry.in_git and cases]).values()
        accepted += [
            entry
            for case in cases
            for patches, ratio, reason in stored[case.case, case.direction]
            if not patches.isdisjoint(landed)
            for entry in accepting(alert, [(case, ratio)], reason, history.timeline)
        ]
    return accepted


def _patch_ids(repository: Repository, commits: Sequence[str]) -> dict[str, str]:
    """By commit, against its first parent. An empty commit has none."""
    if not commits:
        return {}
    options = "--no-walk", "--stdin", "--first-parent", "-m", "--no-show-signature", "--format=commit %H"
    log = repository.text("log", *options, *_PATCH, *_PREFIXES, stdin="\n".join(commits))
    lines = map(str.split, repository.text("patch-id", "--stable", stdin=log).splitlines())
    return {commit: patch for patch, commit in lines}
