"""Merges stored rows into a results folder, case by case, for `asv compare` and `asv publish` to read."""

import hashlib
import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from asv_runner.statistics import compute_stats
from filelock import FileLock

from perf_history.formats.asv.catalog import CATALOG_FILE, BenchmarkList, Grid, checked_axes
from perf_history.formats.asv.document import (
    CASE_COLUMNS,
    MACHINE_FILE,
    RESULT_COLUMNS,
    RESULT_FORMAT,
    current_document,
)
from perf_history.formats.records import Record, representative
from perf_history.formats.source import BadInputError, ReadLog, Source
from perf_history.model import units
from perf_history.model.units import SECONDS
from perf_history.system import atomic

_CATALOG_FORMAT = 2
_MACHINE_FORMAT = 1
_TYPES = {SECONDS: "time", units.BYTES: "memory"}
_UNSAFE_IN_NAME = re.compile(r"[/\\\x00-\x1f\x7f]|^\.")
_LONGEST_NAME_BYTES = 200
_LONGEST_ENV_NAME = 127  # asv names a longer one's files by its MD5

# One case's items of the `CASE_COLUMNS`.
_Cell = dict[str, Any]


def locked(results_dir: Path) -> FileLock:
    """Keeps our own writers apart. Plain asv takes no lock."""
    results_dir.mkdir(parents=True, exist_ok=True)
    return FileLock(results_dir / ".perf-history.lock")


class TreeWriter:
    """Call `describe`, then `write` for each result file, while the folder is `locked`."""

    def __init__(self, results_dir: Path, log: ReadLog) -> None:
        self._results_dir = results_dir
        self._log = log
        self._before = self._catalog = BenchmarkList.read(results_dir)
        self._listed: dict[str, tuple[Grid, list[str]]] = {}
        self._left_out: set[str] = set()
        self.written = 0

    def describe(self, cases: Iterable[Record], discovered: Sequence[Mapping[str, Any]] = ()) -> None:
        """Lists asv's `discovered` benchmarks, and whatever else the `cases`, oldest first, belong to."""
        # The cases of a pytest test or a command form no grid of their own, so theirs grows with what is measured.
        given = {benchmark["name"]: dict(benchmark) for benchmark in discovered if "params" in benchmark}
        versions = {benchmark["name"]: benchmark["version"] for benchmark in discovered}
        # Projects track this file, and asv's versions describe one benchmark with different keys.
        before = self._before.descriptions
        changed = {name: one for name, one in given.items() if _essence(one) != _essence(before.get(name, {}))}
        self._catalog = BenchmarkList({**before, **changed})
        for name, rows in _grouped(cases, "benchmark").items():
            if name not in given:
                try:
                    version = {"version": versions[name]} if name in versions else {}
                    self._catalog.descriptions[name] = self._description(name, rows) | version
                except BadInputError as error:
                    self._leave_out(name, error)
        path = self._results_dir / CATALOG_FILE
        if self._catalog.descriptions != self._before.descriptions or not path.exists():
            document = {**self._catalog.descriptions, "version": _CATALOG_FORMAT}
            ending = "\n" if path.exists() and path.read_bytes().endswith(b"\n") else ""
            atomic.write_text(path, json.dumps(document, indent=4, sort_keys=True) + ending)

    def write(self, rows: Sequence[Record], *, name_env: bool = False) -> None:
        """`rows` share a machine, env and commit. `name_env` keeps envs apart in `asv publish`, which ignores names."""
        first = rows[0]
        path, document = self._open(first, name_env)
        if document is None:
            return
        entries = {
            name: dict(zip(document["result_columns"], row, strict=False)) for name, row in document["results"].items()
        }
        for name, benchmark_rows in _grouped(rows, "benchmark").items():
            try:
                if name in self._catalog.descriptions:
                    entries[name] = self._merged(name, entries.get(name, {}), benchmark_rows)
            except BadInputError as error:
                self._leave_out(name, error)
        document["result_columns"] = RESULT_COLUMNS
        document["results"] = {name: _row(entry) for name, entry in entries.items()}
        if not (path.parent / MACHINE_FILE).exists():
            machine = {"machine": first["machine"], "version": _MACHINE_FORMAT}
            atomic.write_text(path.parent / MACHINE_FILE, json.dumps(machine, indent=4))
        atomic.write_text(path, json.dumps(document))

    def _description(self, name: str, rows: list[Record]) -> dict[str, Any]:
        if name == "version":
            raise BadInputError("asv reserves this name")
        cases = list(dict.fromkeys(row["params"] for row in rows))
        description = self._catalog.descriptions.get(name)
        if description is None:
            names = list(dict.fromkeys(key for params in cases for key in json.loads(params)))
            grid, unit = Grid(names, [[] for _ in names]), rows[-1]["unit"]
            description = {"name": name, "code": "", "type": _TYPES.get(unit, "track"), "unit": unit}
            description["version"] = rows[-1]["benchmark_version"]
        else:
            grid = self._catalog.grid(name)
            cases = [params for params in cases if json.loads(params).keys() <= set(grid.names)]
        grid = grid.extended(cases)
        self._listed[name] = grid, grid.cases()
        if description.get("params", []) == grid.axes and name in self._catalog.descriptions:
            return description
        return {**description, "param_names": grid.names, "params": grid.axes}

    def _open(self, row: Record, name_env: bool) -> tuple[Path, dict[str, Any] | None]:
        """The file for this row, and its content. None where that cannot be read, and so must not be replaced."""
        commit, env = row["commit"], row["env"]
        suffix = env if len(env) <= _LONGEST_ENV_NAME else f"env-{_digest(env)}"
        folder = self._results_dir / _file_name(row["machine"])
        # The second name serves where another commit starts with the same eight characters.
        for stem in (f"{commit[:8]}-{suffix}", f"{commit[:8]}{_digest(commit)}-{suffix}"):
            path = folder / f"{_file_name(stem)}.json"
            if not path.exists():
                return path, _new_document(row, name_env)
            try:
                document = current_document(Source(path).document)
                if not all(isinstance(entry, list) for entry in document["results"].values()):
                    raise BadInputError("a benchmark's row is not a list")
            except BadInputError as error:
                self._log.problem(path, f"{error}. Nothing was merged into it")
                return path, None
            if document["commit_hash"] == commit:
                return path, document
        self._log.problem(path, f"it holds another commit than {commit}. Nothing was merged into it")
        return path, None

    def _merged(self, name: str, entry: dict[str, Any], rows: list[Record]) -> dict[str, Any]:
        if name not in self._listed:
            self._listed[name] = self._catalog.grid(name), self._catalog.grid(name).cases()
        grid, cases = self._listed[name]
        unit = self._catalog.unit(name)
        # As in asv, a benchmark has one version per file, and results of an older one make way.
        newest = max(rows, key=lambda row: (bool(row["benchmark_version"]), _milliseconds(row["measured_at"]) or 0))
        version = newest["benchmark_version"] or entry.get("version")
        rows = [row for row in rows if row["benchmark_version"] in (version, None)]
        cells = self._cells(name, entry) if entry and entry.get("version") == version else {}
        listed, names = set(cases), set(grid.names)
        for params, repeats in _grouped(rows, "params").items():
            row = representative(repeats)
            if row["status"] == "ok" and row["unit"] not in (unit, units.stored_unit(unit)):
                self._leave_out(name, f"some values are in {row['unit']}, and {CATALOG_FILE} says {unit}")
            elif params not in listed and not json.loads(params).keys() <= names:
                self._leave_out(name, f"some cases have other parameters than {CATALOG_FILE} lists")
            else:
                self.written += 1
                cell = _cell(row, units.per_second(unit) if row["unit"] != unit else 1)
                # An equal value came from this very file, which may hold statistics that the store does not.
                if cells.get(params, {}).get("result", math.nan) != cell["result"]:
                    cells[params] = cell
        if unlisted := [params for params in cells if params not in listed and json.loads(params).keys() <= names]:
            grid = grid.extended(unlisted)
            cases = grid.cases()
        ordered = [cells.get(params, {"result": math.nan}) for params in cases]
        started = [stamp for row in rows if (stamp := _milliseconds(row["measured_at"]))]
        return {
            **entry,
            **{column: [cell.get(column) for cell in ordered] for column in CASE_COLUMNS},
            "params": grid.axes,
            "version": version,
            "started_at": max(started, default=entry.get("started_at")),
        }

    def _cells(self, name: str, entry: dict[str, Any]) -> dict[str, _Cell]:
        cases = self._before.name_axes(name, checked_axes(entry.get("params"))).cases()
        cells: dict[str, _Cell] = {params: {"result": None} for params in cases}
        for column in CASE_COLUMNS:
            if isinstance(items := entry.get(column), list):
                for params, item in zip(cases, items, strict=False):
                    cells[params][column] = item
        return cells

    def _leave_out(self, name: str, cause: object) -> None:
        if name not in self._left_out:
            self._left_out.add(name)
            self._log.problem(self._results_dir, f"asv cannot hold all of {name}: {cause}")


def _essence(description: Mapping[str, Any]) -> list[Any]:
    """What results are read by."""
    return [description.get(key) or None for key in ("version", "unit", "type", "param_names", "params")]


def _new_document(row: Record, name_env: bool) -> dict[str, Any]:
    stated = re.search(r"\bpy(\d+\.\d+)", row["env"])
    python = stated[1] if stated else f"{sys.version_info.major}.{sys.version_info.minor}"
    return {
        "version": RESULT_FORMAT,
        "commit_hash": row["commit"],
        "date": _milliseconds(row["commit_date"] or row["measured_at"]) or 0,
        "env_name": row["env"],
        "python": python,
        "params": {"machine": row["machine"], "python": python, **({"env": row["env"]} if name_env else {})},
        "requirements": {},
        "env_vars": {},
        "durations": {},
        "result_columns": RESULT_COLUMNS,
        "results": {},
    }


def _cell(row: Record, per_second: float) -> _Cell:
    if row["status"] != "ok":
        return {"result": math.nan if row["status"] == "skipped" else None}
    cell: _Cell = {"result": _scaled(row["value"], per_second)}
    if samples := [one * per_second for round_ in row["samples"] or [] for one in round_ if math.isfinite(one)]:
        _, stats = compute_stats(samples, row["calls_per_sample"] or 1)
        cell |= {"samples": samples, **{f"stats_{name}": value for name, value in stats.items()}}
    return cell


def _scaled(seconds: float, per_second: float) -> float:
    """In the benchmark's own unit, and such that reading it gives the stored float again."""
    scaled = seconds * per_second
    neighbours = (scaled, math.nextafter(scaled, 0), math.nextafter(scaled, math.inf))
    return next((value for value in neighbours if value / per_second == seconds), scaled)


def _row(entry: Mapping[str, Any]) -> list[Any]:
    row = [entry.get(column) for column in RESULT_COLUMNS]
    for index, column in enumerate(RESULT_COLUMNS):
        if column in CASE_COLUMNS and isinstance(items := row[index], list) and items.count(None) == len(items):
            row[index] = None
    while row and row[-1] is None:
        row.pop()
    return row


def _grouped(rows: Iterable[Record], column: str) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _milliseconds(moment: Any) -> int | None:
    return None if moment is None else round(moment.timestamp() * 1000)


def _file_name(text: str) -> str:
    """The text itself where that is one safe name, since asv finds a machine's folder by it."""
    if text and text != CATALOG_FILE and not _UNSAFE_IN_NAME.search(text) and len(text.encode()) <= _LONGEST_NAME_BYTES:
        return text
    return f"{_UNSAFE_IN_NAME.sub('_', text)[:40]}-{_digest(text)[:8]}"


def _digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
