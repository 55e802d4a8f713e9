"""Carries an acceptance from a pull request's text, which git does not keep, to the history.

The gate stores it with the ids of the patches that it judged. Those survive a merge, a rebase and a squash.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

import pandas as pd

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.changes import Span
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
_COLUMNS = ["benchmark", "params", "measured_at", "reason", "acceptance"]


@dataclass(frozen=True)
class _Record:
    """What one gate made of one case."""

    direction: Direction | None  # None withdraws the earlier records of these patches
    ratio: float | None
    whole: str  # the id of the whole change, as a merge or a squash lands it
    patches: list[str]  # those of its commits, as a rebase lands them

    def shares_a_patch(self, whole: str, patches: Sequence[str]) -> bool:
        return self.whole == whole or not set(self.patches).isdisjoint(patches)


def remember_acceptances(
    project: Workspace, track: tuple[str, str], base: Commit, head: Commit, text: str, verdicts: Iterable[CaseVerdict]
) -> None:
    """Stores a row for each accepted case that a line of `text` selects, and for each whose line has been taken out.

    `track` is the machine and the environment.
    """
    lines, _ = parse_acceptances(text, "")

    def reason_for(case: CaseId) -> str | None:
        return next((line.reason for line in reversed(lines) if case in line.selection), None)

    if base == head or not project.can_store():
        return
    try:
        accepted = [one for one in verdicts if one.verdict == "accepted" and reason_for(one.case)]
        standing = _standing(project.store.read(_COLUMNS, categorical=True))
        if not accepted and not standing:
            return
        ids = _ids_of(project.repository(), base, head)
        records = {
            case: _Record(None, None, *ids)
            for case, own in standing.items()
            if not reason_for(case) and any(record.shares_a_patch(*ids) for record, _ in own)
        }
        for one in accepted:
            # Accepting a case that read faster, as under a smaller workload, accepts no slowdown of that size.
            ratio = 1.0 if (one.slowdown or 1) < 1 else one.change.ratio if one.change else None
            records[one.case] = _Record("slower" if one.change else "missing", ratio, *ids)
        shared = Measurement(
            run_id=new_run_id(),
            origin="gate",
            commit=head.hash,
            commit_date=head.date,
            commit_subject=head.subject,
            measured_at=datetime.now(UTC),
            machine=track[0],
            env=track[1],
            status="skipped",
        )
        units = {one.case: one.unit for one in accepted}
        rows = [
            replace(
                shared,
                benchmark=case.benchmark,
                params=case.params,
                unit=units.get(case, ""),
                reason=storable(reason_for(case) or "the pull request no longer accepts it"),
                acceptance=json.dumps(asdict(record)),
            )
            for case, record in records.items()
        ]
        if rows:
            project.store.add(rows)
    except (UserError, OSError) as error:
        LOG.warning(f"What the pull request accepts is not stored, so the history will not know it. {error}")


def gate_acceptances(repository: Repository, history: History, alerts: Sequence[Alert]) -> list[Accepted]:
    """As entries of the triage file, for the alerts at whose commits a whole accepted change has landed."""
    standing = _standing(history.rows[history.rows["acceptance"].notna().to_numpy() & history.is_included])

    @functools.cache
    def landed(span: Span, margin: int) -> set[str]:
        entries = history.timeline.entries[max(span.previous + 1 - margin, 0) : span.last + 1 + margin]
        return set(_patch_ids(repository, [entry.hash for entry in entries if entry.in_git]))

    def has_landed(record: _Record, span: Span) -> bool:
        here, patches = landed(span, 0), set(record.patches)
        return record.whole in here or bool(patches & here and patches <= landed(span, len(record.patches)))

    return [
        entry
        for alert in alerts
        for case in alert.cases
        for record, reason in standing.get(case.case, ())
        if record.direction == case.direction and case.follows_a_commit and has_landed(record, alert.span)
        for entry in accepting(alert, [(case, record.ratio)], reason, history.timeline)
    ]


def _standing(rows: pd.DataFrame) -> dict[CaseId, list[tuple[_Record, str]]]:
    """The stored acceptances that no later gate has withdrawn, each with its reason."""
    standing: dict[CaseId, list[tuple[_Record, str]]] = defaultdict(list)
    for row in rows.loc[rows["acceptance"].notna(), _COLUMNS].sort_values("measured_at").itertuples():
        with suppress(ValueError, TypeError, KeyError, RecursionError):  # another tool's column of that name
            known, case = json.loads(str(row.acceptance)), CaseId(str(row.benchmark), str(row.params))
            ratio = None if known["ratio"] is None else float(known["ratio"])
            ids = str(known["whole"]), list(map(str, known["patches"]))
            if known["direction"]:
                standing[case].append((_Record(known["direction"], ratio, *ids), str(row.reason)))
            else:
                standing[case] = [one for one in standing[case] if not one[0].shares_a_patch(*ids)]
    return standing


def _ids_of(repository: Repository, base: Commit, head: Commit) -> tuple[str, list[str]]:
    """Merges are left out: the patch of one is what it took from the other branch."""
    diff = run_git(repository.root, "diff", *_PATCH, *_PREFIXES, base.hash, head.hash, "--")
    whole = repository.text("patch-id", "--stable", stdin=diff.decode(errors="replace")).split()
    commits = repository.text("rev-list", "--no-merges", head.hash, f"^{base.hash}", "--").split()
    return whole[0] if whole else head.hash, _patch_ids(repository, commits)


def _patch_ids(repository: Repository, commits: Sequence[str]) -> list[str]:
    """Against their first parents. An empty commit has none."""
    if not commits:
        return []
    options = "--no-walk", "--stdin", "--first-parent", "-m", "--no-show-signature", "--format=commit %H"
    log = repository.text("log", *options, *_PATCH, *_PREFIXES, stdin="\n".join(commits))
    return repository.text("patch-id", "--stable", stdin=log).split()[::2]
