"""`import`: outside files and folders into the store."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from perf_history.analysis.verdicts.unmet import moving_axes
from perf_history.formats import registry
from perf_history.formats.asv.reading import TreeReader
from perf_history.formats.csv.axes import AXES_REMEDY, DoubtfulAxisError
from perf_history.formats.finding import AsvTree, find_inputs
from perf_history.formats.source import BadInputError, ReadLog
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.model.sheet import SheetOptions
from perf_history.project.commits import name_commit
from perf_history.project.import_cache import ImportCache
from perf_history.project.importer import Importer, importer_into
from perf_history.project.workspace import Workspace
from perf_history.store import tables
from perf_history.store.tables import rows_of_cases
from perf_history.system.errors import UserError
from perf_history.system.text import count, storable

_CASE_COLUMNS = ["commit", "benchmark", "params"]


@dataclass
class ImportResult:
    files: dict[str, int] = field(default_factory=dict)  # how many were read, by format
    run_id: str | None = None
    rows_read: int = 0
    rows_added: int = 0
    values_added: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        others = self.rows_added - self.values_added
        added = count(self.values_added, "value") + (
            f" and {count(others, 'failed or skipped case')}" if others else ""
        )
        known = f"; {self.rows_read - self.rows_added:,} already stored" if self.rows_read > self.rows_added else ""
        return f"Imported {added} from {count(sum(self.files.values()), 'file')} ({', '.join(self.files)}){known}."


def import_paths(
    project: Workspace,
    paths: Sequence[Path],
    commit: str | None,
    machine: str | None,
    selection: Selection,
    encoding: str | None = None,
    sheet: SheetOptions | None = None,
) -> ImportResult:
    """`commit` and `machine` supply what a file lacks. Raises `UserError` if nothing could be read."""
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder.")
    for option, text in (("--commit", commit), ("--machine", machine)):
        # An unset variable in a CI script makes a blank one.
        if text is not None and (not text.strip() or storable(text) != text):
            raise UserError(f"{option} {text!r} is blank or not valid text.")
    supplied = {"commit": commit and name_commit(project, commit), "machine": machine}
    with importer_into(project.store, project.repository_if_any()) as importer:
        running = _Import(project, importer, supplied, selection)
        for found in find_inputs(paths, project.store.folder):
            running.take(found, encoding, sheet)
    result = running.result
    if not result.files or (result.problems and not importer.read):
        nothing = f"Found no result files in {', '.join(map(str, paths))}."
        raise UserError("\n".join([*result.notes, *result.problems] if result.problems else [nothing]))
    if not selection.selects_everything and not importer.read:
        selection.choose(running.cases_seen)
    result.run_id = importer.run_id if importer.added else None
    result.rows_read, result.rows_added, result.values_added = importer.read, importer.added, importer.added_values
    result.problems += project.store.problems
    return result


def _by_commit(rows: pa.Table) -> dict[str, set[CaseId]]:
    cases: dict[str, set[CaseId]] = {}
    for commit, *case in tables.to_frame(rows, _CASE_COLUMNS).drop_duplicates().itertuples(index=False):
        cases.setdefault(commit, set()).add(CaseId(*case))
    return cases


class _Import:
    def __init__(
        self, project: Workspace, importer: Importer, supplied: dict[str, str | None], selection: Selection
    ) -> None:
        self._project = project
        self._importer = importer
        self._supplied = supplied
        self._selection = selection
        self.cases_seen: set[CaseId] = set()
        self.result = ImportResult()

    def take(self, found: Path | AsvTree, encoding: str | None, sheet: SheetOptions | None) -> None:
        log = ReadLog(self.result.problems, self.result.notes, likely_machine=self._supplied["machine"])
        try:
            if isinstance(found, AsvTree):
                self._take_tree(found, log)
            else:
                self._take_file(found, log, encoding, sheet)
        except BadInputError as error:
            log.problem(found.results_dir if isinstance(found, AsvTree) else found, error)

    def _take_file(self, path: Path, log: ReadLog, encoding: str | None, sheet: SheetOptions | None) -> None:
        name, rows = self._read(path, log, encoding, sheet or SheetOptions())
        if not len(rows) and not any(problem.startswith(f"{path}: ") for problem in log.problems):
            raise BadInputError("it holds no measurements")
        rows = self._supplemented(rows, log.likely_machine)
        if log.doubtful_axes:
            self._refuse_moving_axes(rows, log.doubtful_axes)
        self._importer.add(rows, from_asv=name == "asv")
        self._count(name, 1)

    def _read(self, path: Path, log: ReadLog, encoding: str | None, sheet: SheetOptions) -> tuple[str, pa.Table]:
        """A doubtful column is an axis if the store has most of these cases with it."""
        try:
            return registry.read_file(path, log, encoding, replace(sheet, stands_alone=True))
        except DoubtfulAxisError:
            _, rows = registry.read_file(path, ReadLog(), encoding, sheet)
            cases, stored = (set[CaseId]().union(*one.values()) for one in (_by_commit(rows), self._cases_by_commit))
            if 2 * len(cases & stored) <= len(cases):
                raise
        return registry.read_file(path, log, encoding, sheet)

    @functools.cached_property
    def _cases_by_commit(self) -> dict[str, set[CaseId]]:
        store = self._project.store
        return _by_commit(store.table(_CASE_COLUMNS)) if store.folder.is_dir() else {}

    def _refuse_moving_axes(self, rows: pa.Table, axes: Sequence[str]) -> None:
        """A measured column among the axes starts new series at each commit, so no slowdown would ever show."""
        known = dict(self._cases_by_commit)
        for commit, cases in _by_commit(rows).items():
            names = {case.benchmark for case in cases}
            others = (
                {case for case in known[one] if case.benchmark in names} for one in reversed(known) if one != commit
            )
            before = next(filter(None, others), cases)
            is_known = all(any(case in own for own in known.values()) for case in cases)
            if not is_known and (moving := moving_axes(before, cases, axes)):
                raise BadInputError(
                    f"it differs from another commit's results in {', '.join(moving)}, which may be measured and no "
                    f"axis. {AXES_REMEDY}"
                )
            known[commit] = known.get(commit, set()) | cases
        self._cases_by_commit = known

    def _take_tree(self, tree: AsvTree, log: ReadLog) -> None:
        reader = TreeReader(tree.results_dir, log, self._supplied["machine"])
        # The commands that take in plain asv's results then need not read them again.
        cache = ImportCache(self._project.store, tree.results_dir, tree.files)
        for rows in reader.tables(tree.files):
            self._importer.add(self._supplemented(rows, None), from_asv=True)
        self._importer.flush()
        if self._selection.selects_everything:
            cache.save(reader.incomplete)
        self._count("asv", reader.files_read)

    def _supplemented(self, rows: pa.Table, likely_machine: str | None) -> pa.Table:
        for name, text in self._supplied.items():
            overruled = f"--{name} was not used where a file names its own {name}."
            if text and set(tables.distinct(rows[name])) - {text} and overruled not in self.result.notes:
                self.result.notes.append(overruled)
            if fallback := text or (likely_machine if name == "machine" else None):
                rows = tables.with_column(
                    rows, name, tables.fill_texts(rows[name], tables.repeated(fallback, len(rows)))
                )
        return rows if self._selection.selects_everything else rows_of_cases(rows, self._chosen)

    def _chosen(self, cases: Iterable[CaseId]) -> list[CaseId]:
        listed = list(cases)
        self.cases_seen.update(listed)
        return [case for case in listed if case in self._selection]

    def _count(self, format_name: str, files: int) -> None:
        if files:
            self.result.files[format_name] = self.result.files.get(format_name, 0) + files
