"""`compare`: judges stored commits, or result files, against each other. Measures nothing."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from perf_history.analysis.verdicts.cases import Side, apply_acceptances
from perf_history.analysis.verdicts.comparison import Comparison
from perf_history.analysis.verdicts.stored import StoredRow, judge_sides, sides_of
from perf_history.formats.jsonl import jsonl_case
from perf_history.measure import naming
from perf_history.measure.devices import open_device
from perf_history.model.acceptance import Acceptance, gather_acceptances
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project import triage_file
from perf_history.project.asv_results import take_in_asv_results
from perf_history.project.history import triage_path
from perf_history.project.workspace import Workspace
from perf_history.system.errors import UserError, suggestion
from perf_history.workflows.exchange import name_commit, read_result_file


@dataclass(frozen=True, kw_only=True)
class CompareRequest:
    base: str
    head: str
    machines: Sequence[str] = ()  # one for both sides, or one each
    env: str | None = None
    device: str | None = None
    selection: Selection
    fail_on: Sequence[str] = ()
    strict: bool = False
    arguments: Sequence[str] = ()  # as typed, to reproduce it


@dataclass(frozen=True)
class _Source:
    name: str
    rows: pd.DataFrame
    is_file: bool

    def distinct(self, column: str) -> set[str]:
        return set(self.rows[column])


def compare(project: Workspace, request: CompareRequest) -> Comparison:
    if len(request.machines) > 2:
        raise UserError("Give --machine once for both sides, or twice: for the base, then for the head.")
    problems = take_in_asv_results(project)
    base, head = _read(project, request.base), _read(project, request.head)
    this_machine = naming.machine_name(open_device(request.device))
    machines = [this_machine] if request.device and not request.machines else request.machines
    base, head = _narrow(base, head, "machine", machines, this_machine)
    base, head = _narrow(base, head, "env", [request.env] if request.env else [], naming.ENVIRONMENT_TYPE)
    base_sides, head_sides = _matched_sides(base, head)
    cases = request.selection.choose(dict.fromkeys([*head_sides, *base_sides]))
    if not any(case in base_sides and case in head_sides for case in cases):
        raise UserError(
            f"No case is on both sides. {request.base} has cases like {next(iter(base_sides))}, "
            f"and {request.head} like {next(iter(head_sides))}."
        )
    machine_names = list(dict.fromkeys(filter(None, (side.rows["machine"].iloc[0] for side in (head, base)))))
    rules = project.settings.limits
    verdicts = judge_sides(
        base_sides,
        head_sides,
        cases,
        rules,
        (*project.settings.fail_on, *request.fail_on),
        absence_is_removal=len(machine_names) == 1 and bool(head.rows["full_suite"].any()),
    )
    acceptances, notes = _acceptances(project, base, head)
    if any(verdict.change and verdict.change.rounds == 1 for verdict in verdicts):
        notes.append("Where a side has one value there is no measure of noise: the thresholds alone decide.")
    hashes = {name for verdict in verdicts for name in verdict.kernel_hashes or ()}
    return Comparison(
        base=base.name,
        head=head.name,
        machine=" against ".join(machine_names) or "an unnamed machine",
        threshold=rules.threshold,
        cases=[apply_acceptances(verdict, acceptances) for verdict in verdicts],
        command=shlex.join(["perf-history", *request.arguments]),
        strict=request.strict,
        notes=notes,
        problems=list(dict.fromkeys([*problems, *project.store.problems])),
        kernel_sources={name: source for name in hashes if (source := project.store.source(name))},
    )


def _read(project: Workspace, name: str) -> _Source:
    if Path(name).is_file():
        rows = read_result_file(Path(name))
        if len(commits := set(rows["commit"])) != 1:
            raise UserError(f"{name} holds results of {len(commits)} commits, not one. Import it, and name a commit.")
        return _Source(name, rows, is_file=True)
    if name.lower().endswith((".jsonl", ".json", ".csv")):
        raise UserError(f"{name}: no such file.")
    commit = name_commit(project, name)
    triage = triage_file.read_triage(triage_path(project))
    rows = triage.renamed(project.store.read(commits=[commit]).reset_index(drop=True))
    for exclusion in triage.exclusions:
        rows = rows[~triage.excluded_by(exclusion, rows)]
    if rows.empty:
        raise UserError(f"{project.store.folder} has no results for {name}. `perf-history run {name}` measures it.")
    return _Source(commit, rows, is_file=False)


def _narrow(base: _Source, head: _Source, column: str, named: Sequence[str], usual: str) -> tuple[_Source, _Source]:
    """Leaves each side the rows of one machine, or of one environment."""
    shared = base.distinct(column) & head.distinct(column)

    def choose(source: _Source, wanted: str | None) -> _Source:
        present = source.distinct(column)
        # A baseline file is often from elsewhere; that is what it is for.
        if source.is_file and len(present) == 1:
            return source
        if wanted is None:
            options = shared or (present if base.is_file or head.is_file or column == "env" else set())
            if len(options) != 1 and usual not in options:
                sides = " and ".join(f"{side.name[:12]} has {sorted(side.distinct(column))}" for side in (base, head))
                twice = ", or with two to compare machines" if column == "machine" else ""
                raise UserError(f"Which {column}? {sides}. Choose with --{column}{twice}.")
            wanted = usual if usual in options else min(options)
        if wanted not in present:
            raise UserError(f"{source.name[:12]} has no results on {wanted!r}. {suggestion(wanted, present)}")
        return replace(source, rows=source.rows[source.rows[column] == wanted])

    return choose(base, named[0] if named else None), choose(head, named[-1] if named else None)


def _matched_sides(base: _Source, head: _Source) -> tuple[dict[CaseId, Side], dict[CaseId, Side]]:
    """Both sides by case. A line of a baseline file goes by the name of the stored case that declares it."""
    stored = [row for source in (base, head) if not source.is_file for row in source.rows.to_dict("records")]
    declared = {
        jsonl_case(row["benchmark"], row["params"], row["jsonl_identity"]): CaseId(row["benchmark"], row["params"])
        for row in stored
    }

    def sides(source: _Source) -> dict[CaseId, Side]:
        def name_of(row: StoredRow) -> CaseId:
            own = CaseId(row["benchmark"], row["params"])
            return declared.get(jsonl_case(*own, row["jsonl_identity"]), own) if source.is_file else own

        # A file names its timing method in its own words, which would always look like a change of method.
        return sides_of(source.rows.assign(method=None) if source.is_file and stored else source.rows, name_of)

    return sides(base), sides(head)


def _acceptances(project: Workspace, base: _Source, head: _Source) -> tuple[list[Acceptance], list[str]]:
    """Only across one commit or merge: over a longer range, a trailer would excuse other commits' slowdowns too."""
    repository = None if base.is_file or head.is_file else project.repository_if_any()
    parent = repository.find(f"{head.name}^") if repository else None
    if repository is None or parent is None or parent.hash != base.name:
        return [], []
    return gather_acceptances(repository.all_commits(head.name, base.name))
