"""Turns result files into columns. A tree holds millions of values, so no Python loop runs over them."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perf_history.formats.asv.catalog import BenchmarkList, checked_axes
from perf_history.formats.source import BadInputError
from perf_history.model import units
from perf_history.model.units import SECONDS
from perf_history.store import tables

MAX_CASES_PER_FILE = 1_000_000
_SAMPLES = pa.list_(pa.float64())
_YEAR_9000_MS = 221_845_392_000_000
# asv writes milliseconds, and people's scripts often seconds. As seconds, this range is the years 1973 to 5138.
_SECONDS_RANGE = (1e8, 1e11)
_STATUSES = ["ok", "failed", "failed"]
_REASONS = [None, "failed under asv", "asv recorded an infinite value, or a time that is not positive"]


class _Case(NamedTuple):
    benchmark: str
    params: str
    unit: str


class Header(NamedTuple):
    commit: str
    machine: str | None
    env: str | None
    host: str | None
    toolchain: str | None


@dataclass(frozen=True)
class Block:
    """Benchmarks of one file. `sizes`, `versions` and `started_ms` have an item per benchmark; the rest, per case."""

    header: Header
    date_ms: float
    sizes: pa.Array
    versions: pa.Array
    started_ms: pa.Array
    cases: pa.Array
    values: pa.Array
    calls: pa.Array
    samples: pa.Array


class _Layout(NamedTuple):
    """Where a file's benchmarks put their cases."""

    sizes: list[int]
    size_array: pa.Array
    cases: pa.Array


class CaseIndex:
    """Numbers the cases of a tree. `catalog` is None where `benchmarks.json` is damaged."""

    def __init__(self, catalog: BenchmarkList | None) -> None:
        self.catalog = catalog
        self.cases: list[_Case] = []
        self._numbers: dict[tuple[str, str], range] = {}
        self._latest: tuple[object, _Layout] | None = None

    def layout(self, benchmarks: list[str], axes: Sequence[Any], results: Sequence[Any]) -> _Layout:
        if self.catalog and None in results:
            # Format 1 does not list the cases of a benchmark that failed as a whole.
            axes = [
                self.catalog.grid(name).axes if result is None and not own else own
                for name, own, result in zip(benchmarks, axes, results, strict=True)
            ]
        # Most files list the same benchmarks and axes as the one before.
        if self._latest is None or self._latest[0] != (benchmarks, axes):
            self._latest = (benchmarks, axes), self._new_layout(benchmarks, axes)
        return self._latest[1]

    def _new_layout(self, benchmarks: list[str], axes: Sequence[Any]) -> _Layout:
        sizes: list[int] = []
        cases: list[int] = []
        for benchmark, own in zip(benchmarks, axes, strict=True):
            numbers = self._numbers_of(benchmark, checked_axes(own))
            sizes.append(len(numbers))
            cases += numbers
            if len(cases) > MAX_CASES_PER_FILE:
                raise BadInputError("too many cases")
        return _Layout(sizes, pa.array(sizes, pa.int64()), pa.array(cases, pa.int64()))

    def _numbers_of(self, benchmark: str, axes: list[list[str]]) -> range:
        key = (benchmark, json.dumps(axes))
        if key not in self._numbers:
            catalog = self.catalog or BenchmarkList({})
            unit = catalog.unit(benchmark)
            if self.catalog is None and (axes or unit == units.UNKNOWN_UNIT):
                # Stored files never change, so a guessed name would stay.
                return range(0)
            cases = [_Case(benchmark, params, unit) for params in catalog.name_axes(benchmark, axes).cases()]
            _array([text for case in cases for text in case], pa.string(), "its name or params are not valid text")
            self._numbers[key] = range(len(self.cases), len(self.cases) + len(cases))
            self.cases += cases
        return self._numbers[key]


def make_block(header: Header, document: dict[str, Any], rows: dict[str, Any], index: CaseIndex) -> Block:
    """`rows` are some or all of the document's results."""
    if set(map(type, rows.values())) - {list}:
        raise BadInputError("its row is not a list")
    # asv drops trailing nulls from a row.
    columns = dict(zip(document["result_columns"], itertools.zip_longest(*rows.values()), strict=False))
    nulls = (None,) * len(rows)
    results = columns.get("result", nulls)
    layout = index.layout(list(rows), columns.get("params", nulls), results)

    def per_case(column: str, kind: pa.DataType, cause: str) -> pa.Array:
        if columns.get(column, nulls) == nulls:
            return pa.nulls(len(layout.cases), kind)
        return _array(_flattened(columns[column], layout.sizes, is_result=False), kind, cause)

    date = document.get("date")
    return Block(
        header=header,
        date_ms=date if isinstance(date, int | float) and 0 < date < _YEAR_9000_MS else math.nan,
        sizes=layout.size_array,
        versions=_array(columns.get("version", nulls), pa.string(), "its version is not text"),
        started_ms=_array(columns.get("started_at", nulls), pa.float64(), "its started_at is not a number"),
        cases=layout.cases,
        values=_values(_flattened(results, layout.sizes, is_result=True)),
        calls=per_case("stats_number", pa.int64(), "its stats_number are not whole numbers"),
        samples=per_case("samples", _SAMPLES, "its samples are not lists of numbers"),
    )


def to_table(blocks: list[Block], index: CaseIndex) -> pa.Table:
    if not blocks:
        return tables.concatenate([])

    def joined(name: str) -> pa.Array:
        return pa.concat_arrays([getattr(block, name) for block in blocks])

    file_of = np.repeat(np.arange(len(blocks)), [len(block.values) for block in blocks])
    sizes, case_of, raw = joined("sizes").to_numpy(), joined("cases").to_numpy(), joined("values")
    benchmark_of = np.repeat(np.arange(len(sizes)), sizes)
    stored_units = [units.stored_unit(case.unit) for case in index.cases]
    divisors = np.array([units.per_second(case.unit) for case in index.cases])[case_of]
    values = raw.to_numpy(zero_copy_only=False) / divisors
    is_time = np.array([unit == SECONDS for unit in stored_units], bool)[case_of]
    failed = raw.is_null().to_numpy(zero_copy_only=False)
    outcome = np.select([failed, np.isinf(values) | (is_time & (values <= 0))], [1, 2], 0)
    headers = zip(Header._fields, zip(*(block.header for block in blocks), strict=True), strict=True)
    columns = {
        **{name: tables.texts_at(texts, file_of) for name, texts in headers},
        "commit_date": _timestamps(np.array([block.date_ms for block in blocks])).take(file_of),
        "measured_at": _timestamps(joined("started_ms").to_numpy(zero_copy_only=False)).take(benchmark_of),
        "benchmark": tables.texts_at([case.benchmark for case in index.cases], case_of),
        "params": tables.texts_at([case.params for case in index.cases], case_of),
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


def _flattened(lists: Sequence[Any], sizes: list[int], *, is_result: bool) -> list[Any]:
    """One item per case. Results that do not fit their cases are refused; statistics that do not, dropped."""
    if set(map(type, lists)) == {list} and list(map(len, lists)) == sizes:
        return list(itertools.chain.from_iterable(lists))
    flat: list[Any] = []
    for items, size in zip(lists, sizes, strict=True):
        listed = items if isinstance(items, list) else [items]
        if len(listed) == size:
            flat += listed
        elif items is None or not is_result or not size:
            flat += [None] * size
        else:
            raise BadInputError(f"it has {len(listed)} results for {size} cases")
    return flat


def _array(items: Sequence[Any], kind: pa.DataType, cause: str) -> pa.Array:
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


def _as_one_round(samples: pa.Array, divisors: Any) -> pa.Array:
    """asv does not record which round a sample came from."""
    lengths = pc.list_value_length(samples).fill_null(0).to_numpy()
    present = lengths > 0
    flat = samples.flatten().to_numpy(zero_copy_only=False) / np.repeat(divisors, lengths)
    rounds = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths[present])), flat)
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(present)), rounds, mask=pa.array(~present))


def _timestamps(milliseconds: Any) -> pa.Array:
    in_seconds = (milliseconds >= _SECONDS_RANGE[0]) & (milliseconds < _SECONDS_RANGE[1])
    milliseconds = milliseconds * np.where(in_seconds, 1000, 1)
    known = (milliseconds > 0) & (milliseconds < _YEAR_9000_MS)
    return pa.array(np.where(known, milliseconds, 0).astype(np.int64), pa.timestamp("ms", tz="UTC"), mask=~known)
