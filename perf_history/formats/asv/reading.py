"""Reads asv's result files. A tree holds millions of values, so Python touches each benchmark's row, not each value."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perf_history.formats.asv.catalog import CATALOG_FILE, Catalog, checked_axes
from perf_history.formats.asv.document import MACHINE_FILE, current_document, is_result_document, mapping_at
from perf_history.formats.source import BadInputError, Findings, Source
from perf_history.limits import SECONDS
from perf_history.store import tables, units

MAX_CASES_PER_FILE = 1_000_000
# Values and samples held at once, which bounds memory whatever the size of the tree.
_BATCH_NUMBERS = 500_000
_WANTED_COLUMNS = ("result", "params", "version", "started_at", "stats_number", "samples")
# The rest of a file's `params` is its operating system, its requirements, and what the user added to machine.json.
_NOT_TOOLCHAIN = {"machine", "python", "env", "arch", "cpu", "num_cpu", "ram", "version"}
_SAMPLES = pa.list_(pa.float64())
_YEAR_9000_MS = 221_845_392_000_000
_STATUSES = ["ok", "failed", "failed"]
_REASONS = [None, "failed under asv", "asv recorded an infinite value, or a time that is not positive"]


class _Case(NamedTuple):
    benchmark: str
    params: str
    unit: str


class _Header(NamedTuple):
    commit: str
    machine: str | None
    env: str | None
    host: str | None
    toolchain: str | None


@dataclass(frozen=True)
class _Block:
    """Benchmarks of one file. `sizes`, `versions` and `started_ms` have an item per benchmark; the rest, per case."""

    header: _Header
    date_ms: float
    sizes: pa.Array
    versions: pa.Array
    started_ms: pa.Array
    cases: pa.Array
    values: pa.Array
    calls: pa.Array
    samples: pa.Array


def recognises(source: Source) -> bool:
    return is_result_document(source.document)


def read(source: Source, findings: Findings) -> pa.Table:
    """One result file, with the `benchmarks.json` of the tree that it lies in."""
    reader = TreeReader(source.path.resolve().parent.parent, findings)
    return reader.table(reader.blocks(source))


def result_files(folder: Path) -> list[Path]:
    """The result files of a results folder, or of one machine's folder."""
    machines = [folder] if (folder / MACHINE_FILE).exists() else sorted(filter(Path.is_dir, folder.iterdir()))
    return [
        machine / name
        for machine in machines
        if machine == folder or not machine.name.startswith(".")
        for name in sorted(path.name for path in machine.iterdir())
        if name.endswith(".json") and name not in (MACHINE_FILE, CATALOG_FILE) and not name.startswith(".")
    ]


class TreeReader:
    def __init__(self, results_dir: Path, findings: Findings) -> None:
        self._findings = findings
        self._cases: list[_Case] = []
        self._case_numbers: dict[tuple[str, str], list[int]] = {}
        self._latest: dict[str, tuple[Any, list[int]]] = {}
        self._machines: dict[Path, str | None] = {}
        self.incomplete: set[Path] = set()
        self.files_read = 0
        self._catalog: Catalog | None = None
        try:
            self._catalog = Catalog.read(results_dir)
        except BadInputError as error:
            consequence = "Until then, benchmarks whose parameter names or unit it holds are left out"
            findings.problem(results_dir / CATALOG_FILE, f"{error}. {consequence}")

    def tables(self, paths: Iterable[Path]) -> Iterator[pa.Table]:
        """The files' rows, in batches. Files that could not be read whole are added to `incomplete`."""
        blocks: list[_Block] = []
        held = 0
        for path in paths:
            try:
                for block in self.blocks(Source(path)):
                    blocks.append(block)
                    held += len(block.values) + len(block.samples.values) // 8
                self.files_read += 1
            except BadInputError as error:
                self._report(path, error)
            if held >= _BATCH_NUMBERS:
                yield self.table(blocks)
                blocks, held = [], 0
        if blocks:
            yield self.table(blocks)

    def blocks(self, source: Source) -> list[_Block]:
        document = current_document(source.document)
        header = self._header(document, source.path)
        if self._catalog is None:
            self.incomplete.add(source.path)
        try:
            return [self._block(header, document, document["results"])]
        except BadInputError:
            return list(self._readable_benchmarks(header, document, source.path))

    def machine_in(self, folder: Path) -> str | None:
        """The name in the folder's `machine.json`. A damaged one is reported once."""
        if folder not in self._machines:
            self._machines[folder] = None
            try:
                if (folder / MACHINE_FILE).exists():
                    document = Source(folder / MACHINE_FILE).document
                    self._machines[folder] = _text(document.get("machine")) if isinstance(document, dict) else None
            except BadInputError as error:
                self._findings.problem(folder / MACHINE_FILE, f"{error}. The results beside it were read")
        return self._machines[folder]

    def table(self, blocks: list[_Block]) -> pa.Table:
        if not blocks:
            return tables.concatenate([])

        def joined(name: str) -> pa.Array:
            return pa.concat_arrays([getattr(block, name) for block in blocks])

        file_of = np.repeat(np.arange(len(blocks)), [len(block.values) for block in blocks])
        sizes, case_of, raw = joined("sizes").to_numpy(), joined("cases").to_numpy(), joined("values")
        benchmark_of = np.repeat(np.arange(len(sizes)), sizes)
        stored_units = [units.stored_unit(case.unit) for case in self._cases]
        divisors = np.array([units.per_second(case.unit) for case in self._cases])[case_of]
        values = raw.to_numpy(zero_copy_only=False) / divisors
        is_time = np.array([unit == SECONDS for unit in stored_units], bool)[case_of]
        failed = raw.is_null().to_numpy(zero_copy_only=False)
        outcome = np.select([failed, np.isinf(values) | (is_time & (values <= 0))], [1, 2], 0)
        headers = zip(_Header._fields, zip(*(block.header for block in blocks), strict=True), strict=True)
        columns = {
            **{name: tables.texts_at(texts, file_of) for name, texts in headers},
            "commit_date": _timestamps(np.array([block.date_ms for block in blocks])).take(file_of),
            "measured_at": _timestamps(joined("started_ms").to_numpy(zero_copy_only=False)).take(benchmark_of),
            "benchmark": tables.texts_at([case.benchmark for case in self._cases], case_of),
            "params": tables.texts_at([case.params for case in self._cases], case_of),
            "unit": tables.texts_at(stored_units, case_of),
            "status": tables.texts_at(_STATUSES, outcome),
            "reason": tables.texts_at(_REASONS, outcome),
            "value": pa.array(values, mask=outcome > 0),
            "samples": _as_one_round(joined("samples"), divisors),
            "calls_per_sample": joined("calls"),
            "benchmark_version": joined("versions").dictionary_encode().take(benchmark_of),
        }
        table = tables.from_columns(columns, len(values))
        # asv also writes NaN for cases that were merely not selected, so it says nothing about a case.
        kept = failed | ~np.isnan(values)
        return table if kept.all() else table.filter(kept)

    def _readable_benchmarks(self, header: _Header, document: dict[str, Any], path: Path) -> Iterator[_Block]:
        held, causes = 0, []
        for name, row in document["results"].items():
            try:
                block = self._block(header, document, {name: row})
            except BadInputError as error:
                causes.append(f"benchmark {name:.200} was left out: {error}")
                continue
            if (held := held + len(block.values)) > MAX_CASES_PER_FILE:
                raise BadInputError(f"it holds more than the limit of {MAX_CASES_PER_FILE:,} cases")
            yield block
        self._report(path, causes[0] + (f" (and {len(causes) - 1} more)" if len(causes) > 1 else ""))

    def _block(self, header: _Header, document: dict[str, Any], rows: dict[str, Any]) -> _Block:
        columns = document["result_columns"]
        # asv drops trailing nulls from a row. A column that the file lacks is found in the padding too.
        padding = [None] * (len(columns) + 1)
        pick = itemgetter(*(columns.index(name) if name in columns else -1 for name in _WANTED_COLUMNS))
        sizes, versions, started, cases = [], [], [], []
        values: list[Any] = []
        calls: list[Any] = []
        sampled: dict[int, list[Any]] = {}
        for name, row in rows.items():
            if type(row) is not list:
                raise BadInputError("its row is not a list")
            result, axes, version, started_at, number, samples = pick(row + padding)
            latest = self._latest.get(name)
            numbers = latest[1] if latest and latest[0] == axes else self._number_cases(name, axes, result)
            if not (size := len(numbers)):
                continue
            if result is None:
                result = [None] * size
            elif type(result) is not list or len(result) != size:
                result = _single_result(result, size)
            if type(samples) is list and len(samples) == size:
                sampled[len(values)] = samples
            sizes.append(size)
            versions.append(version)
            started.append(started_at)
            cases += numbers
            values += result
            calls += number if type(number) is list and len(number) == size else [None] * size
            if len(values) > MAX_CASES_PER_FILE:
                raise BadInputError("too many cases")
        date = document.get("date")
        return _Block(
            header,
            date if isinstance(date, int | float) and 0 < date < _YEAR_9000_MS else math.nan,
            pa.array(sizes, pa.int64()),
            _array(versions, pa.string(), "its version is not text"),
            _array(started, pa.float64(), "its started_at is not a number"),
            pa.array(cases, pa.int64()),
            _values(values),
            _array(calls, pa.int64(), "its stats_number are not whole numbers"),
            _samples(sampled, len(values)),
        )

    def _number_cases(self, benchmark: str, raw_axes: Any, result: Any) -> list[int]:
        """The positions in `_cases` of the benchmark's cases."""
        catalog, axes = self._catalog or Catalog({}), checked_axes(raw_axes)
        unit = catalog.unit(benchmark)
        if self._catalog is None and (axes or unit == units.UNKNOWN_UNIT):
            # Stored files never change, so a guessed name would stay.
            return []
        if result is None and not axes:
            # Format 1 does not list the cases of a benchmark that failed as a whole.
            axes = catalog.grid(benchmark).axes
        key = (benchmark, json.dumps(axes))
        if key not in self._case_numbers:
            cases = [_Case(benchmark, params, unit) for params in catalog.name_axes(benchmark, axes).cases()]
            _array([text for case in cases for text in case], pa.string(), "its name or params are not valid text")
            self._case_numbers[key] = list(range(len(self._cases), len(self._cases) + len(cases)))
            self._cases += cases
        self._latest[benchmark] = (axes, self._case_numbers[key])
        return self._case_numbers[key]

    def _header(self, document: dict[str, Any], path: Path) -> _Header:
        params = mapping_at(document, "params")
        if (commit := _text(document["commit_hash"])) is None:
            raise BadInputError("its commit_hash is empty")
        listed_machine = self.machine_in(path.parent)
        toolchain = {
            name: text for name, value in params.items() if name not in _NOT_TOOLCHAIN and (text := _text(value))
        }
        return _Header(
            commit=commit,
            machine=_text(params.get("machine")) or listed_machine or _text(path.resolve().parent.name),
            env=_text(document.get("env_name")),
            host=_text(params.get("cpu")),
            toolchain=json.dumps(toolchain, sort_keys=True) if toolchain else None,
        )

    def _report(self, path: Path, cause: object) -> None:
        self.incomplete.add(path)
        self._findings.problem(path, cause)


def _text(value: Any) -> str | None:
    return value.encode(errors="replace").decode() if isinstance(value, str) and value else None


def _single_result(result: Any, size: int) -> list[Any]:
    if type(result) is list or size != 1:
        raise BadInputError(f"it has {len(result) if type(result) is list else 1} results for {size} cases")
    return [result]


def _array(items: list[Any], kind: pa.DataType, cause: str) -> pa.Array:
    try:
        return pa.array(items, kind)
    except (pa.ArrowInvalid, TypeError, OverflowError, UnicodeError):
        raise BadInputError(cause) from None


def _values(values: list[Any]) -> pa.Array:
    try:
        return _array(values, pa.float64(), "")
    except BadInputError:
        # Arrow refuses to round a count above 2^53.
        rounded = [float(value) if type(value) is int and abs(value) < 1e300 else value for value in values]
        return _array(rounded, pa.float64(), "a result is not a number")


def _samples(sampled: dict[int, list[Any]], length: int) -> pa.Array:
    if not sampled:
        return pa.nulls(length, _SAMPLES)
    cells: list[Any] = [None] * length
    for start, samples in sampled.items():
        cells[start : start + len(samples)] = samples
    return _array(cells, _SAMPLES, "its samples are not lists of numbers")


def _as_one_round(samples: pa.Array, divisors: Any) -> pa.Array:
    """asv does not record which round a sample came from."""
    lengths = pc.list_value_length(samples).fill_null(0).to_numpy()
    present = lengths > 0
    flat = samples.flatten().to_numpy(zero_copy_only=False) / np.repeat(divisors, lengths)
    rounds = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths[present])), flat)
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(present)), rounds, mask=pa.array(~present))


def _timestamps(milliseconds: Any) -> pa.Array:
    known = (milliseconds > 0) & (milliseconds < _YEAR_9000_MS)
    return pa.array(np.where(known, milliseconds, 0).astype(np.int64), pa.timestamp("ms", tz="UTC"), mask=~known)
