"""`compare`: judges stored commits, or result files, against each other. Measures nothing."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from perf_history.analysis.history.hosts import HOST_COLUMNS, passing_hosts
from perf_history.analysis.history.points import are_notes, like_for_like
from perf_history.analysis.verdicts import clocks
from perf_history.analysis.verdicts.cases import CaseVerdict, apply_acceptances
from perf_history.analysis.verdicts.stored import judge_sides, measurements_of
from perf_history.analysis.verdicts.unmet import moving_axes, unmet
from perf_history.formats import registry
from perf_history.formats.csv.axes import AXES_REMEDY
from perf_history.formats.jsonl import jsonl_case
from perf_history.formats.source import BadInputError, ReadLog, stem_of
from perf_history.measure import naming
from perf_history.measure.devices import open_device
from perf_history.model.acceptance import Acceptance, gather_acceptances
from perf_history.model.case import CaseId
from perf_history.model.causes import Difference, changed_tools
from perf_history.model.measurement import Measurement
from perf_history.model.selection import Selection
from perf_history.model.sheet import SheetOptions
from perf_history.project import declared_names, triage_file
from perf_history.project.commits import name_commit
from perf_history.project.interval import Between, interval_between
from perf_history.project.workspace import Workspace
from perf_history.project.written_diff import written_diffs
from perf_history.results.comparison import ComparisonResult
from perf_history.results.release import RangeComparison
from perf_history.settings import Options
from perf_history.store import tables
from perf_history.system.commits import short
from perf_history.system.errors import UserError, suggestion
from perf_history.system.progress import LOG
from perf_history.system.text import as_arguments

_ByCase = tuple[dict[CaseId, Measurement], dict[CaseId, clocks.Clock]]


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
    sheet: SheetOptions = field(default_factory=SheetOptions)
    strict: bool = False

    def command(self, project: Workspace) -> str:
        flags = {"-K": self.selection.expression or None, "--machine": self.machines, "--env": self.envs}
        more = {
            "--device": self.device,
            "--encoding": self.encoding,
            **self.sheet.flags(),
            "--strict": self.strict,
            **project.flags,
        }
        return shlex.join(
            ["perf-history", "compare", self.base, self.head, *as_arguments(flags | self.options.flags() | more)]
        )


@dataclass(frozen=True)
class Side:
    name: str
    rows: pd.DataFrame
    is_file: bool
    inferred_axes: Sequence[str] = ()

    def distinct(self, column: str) -> set[str]:
        return set(self.rows[column].dropna())


def compare(project: Workspace, request: CompareRequest, between: Between | None = None) -> ComparisonResult:
    """`between` spares a caller that compares on several machines from reading the history for each."""
    project, machines = project.with_options(request.options), request.machines
    problems = project.asv_results.pull()
    sheet = replace(request.sheet, twin=stem_of(Path(request.base)))
    are_files = Path(request.base).is_file() and Path(request.head).is_file()
    base, head = (
        _read(project, name, request.encoding, sheet if are_files else request.sheet)
        for name in (request.base, request.head)
    )
    if request.device and not machines and not (base.is_file and head.is_file):
        machines = [naming.machine_name(open_device(request.device, for_another_python=True))]
    base, head = _narrow(base, head, "machine", machines, _this_machine)
    base, head = _narrow(base, head, "env", request.envs, lambda: naming.ENVIRONMENT_TYPE)
    if base.name == head.name and (request.envs or len(machines) > 1) and base.rows.equals(head.rows):
        raise UserError(
            f"Both sides are the same results of {short(base.name)}. Give --env or --machine twice, with two names "
            "that it was measured under."
        )
    if not (base.is_file or head.is_file):
        base_rows, head_rows = like_for_like(base.rows, head.rows)
        base, head = replace(base, rows=base_rows), replace(head, rows=head_rows)
    result = _judged(project, base, head, request.selection, request.command(project), problems, strict=request.strict)
    (machine, env), *others = {(side.rows["machine"].iloc[0], side.rows["env"].iloc[0]) for side in (base, head)}
    if others or base.is_file or head.is_file or base.name == head.name:
        return result
    if not (found := (between or partial(interval_between, project))(base.name, head.name)):
        return result
    cases = [found[0].judged(one, (machine, env), project.settings.fail_on) for one in result.cases]
    judged = vars(replace(result, cases=cases, caveats=[*result.caveats, *found[0].caveats(cases, (machine, env))]))
    return RangeComparison(**judged, interval=found[0], track=(machine, env), base_name=short(request.base))


def baseline_side(path: Path, machine: str, sheet: SheetOptions | None) -> Side:
    """A file that holds several machines' values gives those of `machine`."""
    side = _read_file(str(path), None, sheet and replace(sheet, spares_exports=True))
    if len(machines := side.distinct("machine") - {""}) < 2:
        return side
    if machine not in machines:
        raise UserError(f"{path} has no results on {machine!r}. Name one of {sorted(machines)} with --machine.")
    return replace(side, rows=side.rows[side.rows["machine"].isin([machine, ""])])


def against_baseline(
    project: Workspace,
    base: Side,
    rows: Sequence[Measurement],
    selection: Selection,
    command: str,
    problems: list[str],
    *,
    strict: bool,
) -> ComparisonResult | None:
    """Judges what `bench` has measured. None if that is nothing, for a reason that is among the `problems`."""
    if not rows:
        return None
    table = tables.from_records([replace(row, full_suite=True).columns() for row in rows])
    head = Side("working tree", tables.to_frame(table, tables.FRAME_COLUMNS), is_file=False)
    return _judged(project, base, head, selection, command, problems, strict=strict)


def _judged(
    project: Workspace,
    base: Side,
    head: Side,
    selection: Selection,
    command: str,
    problems: list[str],
    *,
    strict: bool,
) -> ComparisonResult:
    (base_sides, base_clocks), (head_sides, head_clocks) = _matched_sides(base, head)
    cases = selection.choose(dict.fromkeys([*head_sides, *base_sides]))
    before, after = ({case for case in cases if case in side} for side in (base_sides, head_sides))
    is_imported = any("import" in side.distinct("origin") for side in (base, head))
    strays = unmet(before, after, across_benchmarks=base.is_file and head.is_file) if is_imported else set()
    if strays and (moving := moving_axes(before, after, dict.fromkeys([*base.inferred_axes, *head.inferred_axes]))):
        raise UserError(
            f"The sides differ in {', '.join(moving)}, which may be measured and no axis. These were read as axes: "
            f"{', '.join(head.inferred_axes or base.inferred_axes)}. {AXES_REMEDY}."
        )
    if not any(case in base_sides and case in head_sides for case in cases):
        raise UserError(
            f"No case is on both sides. {base.name} has cases like {next(iter(base_sides))}, "
            f"and {head.name} like {next(iter(head_sides))}."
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
    if len(machine_names) < 2 or (base.is_file and head.is_file):
        verdicts = [_as_unmet(one) if one.case in strays and one.base_value is not None else one for one in verdicts]
    acceptances, notes = _acceptances(project, base, head)
    timed = [one.case for one in verdicts if one.change]
    if by_two_clocks := {case for case in timed if clocks.differ(base_clocks[case], head_clocks[case])}:
        verdicts = [
            clocks.across_clocks(one, head_clocks[one.case], rules, project.settings.fail_on)
            if one.case in by_two_clocks
            else one
            for one in verdicts
        ]
        notes.append(clocks.NOTE)
    if any(verdict.change and verdict.change.rounds == 1 for verdict in verdicts):
        notes.append("Where a side has one value there is no measure of noise: the thresholds alone decide.")
    hashes = {name for verdict in verdicts for name in verdict.explanation.hashes or ()}
    base_env, head_env = (side.rows["env"].iloc[0] for side in (base, head))
    is_one_side = base.name == head.name and base.rows.equals(head.rows)
    return ComparisonResult(
        base=base.name,
        head=head.name,
        machine=" against ".join(machine_names) or "an unnamed machine",
        threshold=rules.threshold,
        cases=[apply_acceptances(verdict, acceptances) for verdict in verdicts],
        command=command,
        strict=strict,
        notes=notes,
        caveats=["the same results on both sides"] if is_one_side else [],
        versions=_differing_versions(base_sides, head_sides, timed),
        envs=(base_env, head_env) if base_env != head_env and not (base.is_file or head.is_file) else None,
        problems=list(dict.fromkeys([*problems, *project.store.problems])),
        kernel_sources={name: source for name in hashes if (source := project.store.source(name))},
        written_diffs=written_diffs(
            project.repository_if_any(), base.name, head.name, (one.explanation for one in verdicts)
        ),
    )


def _differing_versions(
    base: Mapping[CaseId, Measurement], head: Mapping[CaseId, Measurement], cases: Sequence[CaseId]
) -> list[Difference]:
    pairs = dict.fromkeys((base[case].toolchain, head[case].toolchain) for case in cases)
    return list(dict.fromkeys(one for old, new in pairs if old and new for one in changed_tools(old, new)))


def _as_unmet(verdict: CaseVerdict) -> CaseVerdict:
    return replace(verdict, verdict="missing", reason="the head lacks it, and has cases that the base lacks")


def _read_file(name: str, encoding: str | None, sheet: SheetOptions | None) -> Side:
    log = ReadLog()
    rows = read_result_file(Path(name), encoding, sheet, log)
    if rows.empty:
        raise UserError(f"{name} holds no measurements.")
    if len(commits := set(rows["commit"])) != 1:
        raise UserError(f"{name} holds results of {len(commits)} commits, not one. Import it, and name a commit.")
    return Side(name, rows, is_file=True, inferred_axes=log.inferred_axes)


def _read(project: Workspace, name: str, encoding: str | None, sheet: SheetOptions) -> Side:
    if Path(name).is_file():
        return _read_file(name, encoding, sheet)
    if name.lower().endswith((".jsonl", ".json", ".csv")):
        raise UserError(f"{name}: no such file.")
    commit = name_commit(project, name)
    triage = triage_file.read_triage(project.triage_path)
    rows = project.store.read(commits=[commit]).reset_index(drop=True)
    if (rows["origin"] == "import").any():
        declared = declared_names.declared_in(project.store.read(declared_names.COLUMNS, categorical=True))
        rows = declared_names.joined(rows, declared)
    rows = triage.renamed(rows)
    rows = rows[~triage.excluded(rows) & ~are_notes(rows)]
    if rows.empty:
        raise UserError(f"{project.store.folder} has no results for {name}. `perf-history run {name}` measures it.")
    return Side(commit, rows, is_file=False)


def _narrow(
    base: Side, head: Side, column: str, named: Sequence[str], usual: Callable[[], str | None]
) -> tuple[Side, Side]:
    """Leaves each side the rows of one machine, or of one environment."""
    if len(named) > 2:
        raise UserError(f"Give --{column} once for both sides, or twice: for the base, then for the head.")
    shared = base.distinct(column) & head.distinct(column)

    def choose(source: Side, wanted: str | None) -> Side:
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


def _passing_hosts(project: Workspace) -> set[str]:
    return passing_hosts(project.store.read(HOST_COLUMNS, categorical=True)) if project.store.folder.is_dir() else set()


def _matched_sides(base: Side, head: Side) -> tuple[_ByCase, _ByCase]:
    """Both sides by case. A line of a baseline file goes by the name of the stored case that declares it."""
    stored = [row for source in (base, head) if not source.is_file for row in source.rows.to_dict("records")]
    declared = {
        jsonl_case(row["benchmark"], row["params"], row["jsonl_identity"]): CaseId(row["benchmark"], row["params"])
        for row in stored
    }

    def sides(source: Side) -> _ByCase:
        rows = source.rows
        cases = list(map(CaseId, rows["benchmark"], rows["params"]))
        if source.is_file and stored:
            cases = [
                declared.get(jsonl_case(*case, name), case)
                for case, name in zip(cases, rows["jsonl_identity"], strict=True)
            ]
            # A file names its timing method in its own words, which would always look like a change of method.
            rows = rows.assign(method=None)
        measured = measurements_of(rows, cases)
        stated = dict(zip(cases, source.rows["method"], strict=True)) if source.is_file else {}
        return measured, {
            case: clocks.Clock(stated.get(case, one.method), one.origin == "import") for case, one in measured.items()
        }

    return sides(base), sides(head)


def _acceptances(project: Workspace, base: Side, head: Side) -> tuple[list[Acceptance], list[str]]:
    """Only across one commit or merge: over a longer range, a trailer would excuse other commits' slowdowns too."""
    repository = None if base.is_file or head.is_file else project.repository_if_any()
    parent = repository.find(f"{head.name}^") if repository else None
    if repository is None or parent is None or parent.hash != base.name:
        return [], []
    return gather_acceptances(repository.all_commits(head.name, base.name))


def read_result_file(
    path: Path, encoding: str | None = None, sheet: SheetOptions | None = None, log: ReadLog | None = None
) -> pd.DataFrame:
    """A file in any known format, as `Store.read` would give it. Commit, machine and env are "" where unstated."""
    log = log or ReadLog()
    try:
        _, rows = registry.read_file(path, log, encoding, sheet)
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
