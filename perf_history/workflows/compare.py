"""`compare`: judges stored commits, or result files, against each other. Measures nothing."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from perf_history.analysis.history.hosts import HOST_COLUMNS, passing_hosts
from perf_history.analysis.history.points import are_notes, like_for_like
from perf_history.analysis.verdicts import clocks
from perf_history.analysis.verdicts.cases import apply_acceptances
from perf_history.analysis.verdicts.stored import judge_sides, measurements_of
from perf_history.formats import registry
from perf_history.formats.jsonl import jsonl_case
from perf_history.formats.source import BadInputError, ReadLog
from perf_history.measure import naming
from perf_history.measure.devices import open_device
from perf_history.model.acceptance import Acceptance, gather_acceptances
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement
from perf_history.model.selection import Selection
from perf_history.project import triage_file
from perf_history.project.commits import name_commit
from perf_history.project.workspace import Workspace
from perf_history.results.comparison import ComparisonResult
from perf_history.settings import Options
from perf_history.store import tables
from perf_history.system.errors import UserError, suggestion
from perf_history.system.progress import LOG
from perf_history.system.text import as_arguments


@dataclass(frozen=True, kw_only=True)
class CompareRequest:
    base: str
    head: str
    machines: Sequence[str] = ()  # one for both sides, or one each
    envs: Sequence[str] = ()  # likewise
    device: str | None = None
    selection: Selection
    options: Options
    encoding: str | None = None
    strict: bool = False

    def command(self, project: Workspace) -> str:
        flags = {"-K": self.selection.expression or None, "--machine": self.machines, "--env": self.envs}
        more = {"--device": self.device, "--encoding": self.encoding, "--strict": self.strict, **project.flags}
        return shlex.join(
            ["perf-history", "compare", self.base, self.head, *as_arguments(flags | self.options.flags() | more)]
        )


@dataclass(frozen=True)
class _Source:
    name: str
    rows: pd.DataFrame
    is_file: bool

    def distinct(self, column: str) -> set[str]:
        return set(self.rows[column].dropna())


def compare(project: Workspace, request: CompareRequest) -> ComparisonResult:
    project, machines = project.with_options(request.options), request.machines
    problems = project.asv_results.pull()
    base, head = (_read(project, name, request.encoding) for name in (request.base, request.head))
    if request.device and not machines and not (base.is_file and head.is_file):
        machines = [naming.machine_name(open_device(request.device))]
    base, head = _narrow(base, head, "machine", machines, _this_machine)
    base, head = _narrow(base, head, "env", request.envs, lambda: naming.ENVIRONMENT_TYPE)
    if not (base.is_file or head.is_file):
        base_rows, head_rows = like_for_like(base.rows, head.rows)
        base, head = replace(base, rows=base_rows), replace(head, rows=head_rows)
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
        project.settings.fail_on,
        absence_is_removal=len(machine_names) == 1 and bool(head.rows["full_suite"].any()),
        passing_hosts=_passing_hosts(project) if base.distinct("host") != head.distinct("host") else (),
    )
    acceptances, notes = _acceptances(project, base, head)
    if _are_two_clocks(base, head):
        verdicts = [clocks.across_clocks(verdict, rules) for verdict in verdicts]
        notes.append(clocks.NOTE)
    if any(verdict.change and verdict.change.rounds == 1 for verdict in verdicts):
        notes.append("Where a side has one value there is no measure of noise: the thresholds alone decide.")
    hashes = {name for verdict in verdicts for name in verdict.kernel_hashes or ()}
    return ComparisonResult(
        base=base.name,
        head=head.name,
        machine=" against ".join(machine_names) or "an unnamed machine",
        threshold=rules.threshold,
        cases=[apply_acceptances(verdict, acceptances) for verdict in verdicts],
        command=request.command(project),
        strict=request.strict,
        notes=notes,
        problems=list(dict.fromkeys([*problems, *project.store.problems])),
        kernel_sources={name: source for name in hashes if (source := project.store.source(name))},
    )


def _read(project: Workspace, name: str, encoding: str | None) -> _Source:
    if Path(name).is_file():
        rows = read_result_file(Path(name), encoding)
        if len(commits := set(rows["commit"])) != 1:
            raise UserError(f"{name} holds results of {len(commits)} commits, not one. Import it, and name a commit.")
        return _Source(name, rows, is_file=True)
    if name.lower().endswith((".jsonl", ".json", ".csv")):
        raise UserError(f"{name}: no such file.")
    commit = name_commit(project, name)
    triage = triage_file.read_triage(project.triage_path)
    rows = triage.renamed(project.store.read(commits=[commit]).reset_index(drop=True))
    rows = rows[~triage.excluded(rows) & ~are_notes(rows)]
    if rows.empty:
        raise UserError(f"{project.store.folder} has no results for {name}. `perf-history run {name}` measures it.")
    return _Source(commit, rows, is_file=False)


def _narrow(
    base: _Source, head: _Source, column: str, named: Sequence[str], usual: Callable[[], str | None]
) -> tuple[_Source, _Source]:
    """Leaves each side the rows of one machine, or of one environment."""
    if len(named) > 2:
        raise UserError(f"Give --{column} once for both sides, or twice: for the base, then for the head.")
    shared = base.distinct(column) & head.distinct(column)

    def choose(source: _Source, wanted: str | None) -> _Source:
        present = source.distinct(column)
        # A baseline file is often from elsewhere; that is what it is for.
        if source.is_file and len(present) == 1:
            return source
        if wanted is None:
            options = shared or (present if base.is_file or head.is_file or column == "env" else set())
            wanted = min(options) if len(options) == 1 else usual()
            if wanted is None or wanted not in options:
                sides = " and ".join(f"{side.name[:12]} has {sorted(side.distinct(column))}" for side in (base, head))
                raise UserError(f"Which {column}? {sides}. Choose with --{column}, or give it twice to compare two.")
        if wanted not in present:
            raise UserError(f"{source.name[:12]} has no results on {wanted!r}. {suggestion(wanted, present)}")
        return replace(source, rows=source.rows[source.rows[column] == wanted])

    return choose(base, named[0] if named else None), choose(head, named[-1] if named else None)


def _this_machine() -> str | None:
    """It only breaks a tie, so a device that cannot be opened is no error."""
    with suppress(UserError):
        return naming.machine_name(open_device())
    return None


def _are_two_clocks(*sides: _Source) -> bool:
    others = [side for side in sides if not any(map(clocks.is_ascend_timer, side.distinct("method")))]
    return len(others) == 1 and others[0].distinct("origin") == {"import"}


def _passing_hosts(project: Workspace) -> set[str]:
    return passing_hosts(project.store.read(HOST_COLUMNS, categorical=True)) if project.store.folder.is_dir() else set()


def _matched_sides(base: _Source, head: _Source) -> tuple[dict[CaseId, Measurement], dict[CaseId, Measurement]]:
    """Both sides by case. A line of a baseline file goes by the name of the stored case that declares it."""
    stored = [row for source in (base, head) if not source.is_file for row in source.rows.to_dict("records")]
    declared = {
        jsonl_case(row["benchmark"], row["params"], row["jsonl_identity"]): CaseId(row["benchmark"], row["params"])
        for row in stored
    }

    def sides(source: _Source) -> dict[CaseId, Measurement]:
        rows = source.rows
        cases = list(map(CaseId, rows["benchmark"], rows["params"]))
        if source.is_file and stored:
            cases = [
                declared.get(jsonl_case(*case, name), case)
                for case, name in zip(cases, rows["jsonl_identity"], strict=True)
            ]
            # A file names its timing method in its own words, which would always look like a change of method.
            rows = rows.assign(method=None)
        return measurements_of(rows, cases)

    return sides(base), sides(head)


def _acceptances(project: Workspace, base: _Source, head: _Source) -> tuple[list[Acceptance], list[str]]:
    """Only across one commit or merge: over a longer range, a trailer would excuse other commits' slowdowns too."""
    repository = None if base.is_file or head.is_file else project.repository_if_any()
    parent = repository.find(f"{head.name}^") if repository else None
    if repository is None or parent is None or parent.hash != base.name:
        return [], []
    return gather_acceptances(repository.all_commits(head.name, base.name))


def read_result_file(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """A file in any known format, as `Store.read` would give it. Commit, machine and env are "" where unstated."""
    log = ReadLog()
    try:
        _, rows = registry.read_file(path, log, encoding)
    except BadInputError as error:
        log.problem(path, error)
    if log.problems:
        raise UserError("\n".join(log.problems))
    for remark in log.notes:
        LOG.info(remark)
    frame = tables.to_frame(rows, tables.FRAME_COLUMNS)
    blanks = {name: frame[name].fillna("") for name in ("run_id", "commit", "env")}
    blanks["machine"] = frame["machine"].fillna(log.likely_machine or "")
    return frame.assign(**blanks, origin="import", full_suite=False)
