"""The JSON of Google Benchmark's `--benchmark_out`, in the old layout and the new."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from perf_history.formats import records
from perf_history.formats.dates import date_if_readable
from perf_history.formats.numbers import finite_float, json_number, whole_number
from perf_history.formats.records import Record, object_at, text_at
from perf_history.formats.source import BadInputError, ReadLog, Source
from perf_history.model import units
from perf_history.model.case import decode_repr

_ARGUMENT = re.compile(r"(?:([^:]+):)?(-?(?:0|[1-9]\d*)(?:\.\d+)?)")
# These say how long to measure, not what.
_EFFORT = ("iterations", "repeats", "min_time", "min_warmup_time")
_OLD_AGGREGATE = re.compile(r"(.+)_([^_]+)", re.DOTALL)
_STATISTICS = ("mean", "median", "stddev", "cv")


@dataclass
class _Run:
    repetitions: list[dict[str, Any]] = field(default_factory=list)
    aggregates: dict[str, dict[str, Any]] = field(default_factory=dict)


def recognises(source: Source) -> bool:
    benchmarks = records.listed_benchmarks(source.document)
    timed = any(isinstance(entry, dict) and "real_time" in entry for entry in benchmarks or [])
    return benchmarks is not None and (timed or "context" in source.document)


def read(source: Source, log: ReadLog) -> pa.Table:
    return read_entries(source.path, object_at(source.document, "context"), source.document["benchmarks"], log)


def read_entries(path: Path, context: dict[str, Any], entries: list[Any], log: ReadLog) -> pa.Table:
    """The rows of its CSV are entries of the old layout."""
    log.likely_machine = text_at(context, "host_name")
    shared = {"measured_at": date_if_readable(context.get("date")), "host": text_at(context, "host_name")}
    runs = ((f"benchmark {name:.200}", (name, run)) for name, run in _runs(entries).items())
    return records.table_of(path, runs, lambda run: _record(*run, shared), log)


def _runs(entries: list[Any]) -> dict[str, _Run]:
    entries = [entry if isinstance(entry, dict) else {} for entry in entries]
    named = {str(entry.get("name")): entry for entry in entries}
    runs: dict[str, _Run] = defaultdict(_Run)
    for entry in entries:
        name, aggregate = str(entry.get("run_name") or entry.get("name") or ""), entry.get("aggregate_name")
        # The old layout marks an aggregate only by its name, which a benchmark of its own could have too.
        old = None if "run_type" in entry else _OLD_AGGREGATE.fullmatch(name)
        if old and (old[2] in ("BigO", "RMS") or _is_statistic(entry, old[1], old[2], named)):
            name, aggregate = old[1], old[2]
        if aggregate:
            runs[name].aggregates[str(aggregate)] = entry
        else:
            runs[name].repetitions.append(entry)
    return runs


def _is_statistic(entry: dict[str, Any], stem: str, suffix: str, named: dict[str, dict[str, Any]]) -> bool:
    """One that the program defines counts the repetitions under `iterations`, as the built-in ones do."""
    spread = named.get(f"{stem}_stddev")
    if spread is None or suffix in _STATISTICS:
        return spread is not None
    return entry.get("iterations") == spread.get("iterations") and f"{stem}_{suffix}_stddev" not in named


def _record(run_name: str, run: _Run, shared: Record) -> Record | None:
    benchmark, params = split_name(run_name)
    for entry in run.repetitions:
        if entry.get("error_occurred") or entry.get("skipped"):
            status = "failed" if entry.get("error_occurred") else "skipped"
            reason = text_at(entry, "error_message") or text_at(entry, "skip_message")
            return records.measurement(benchmark, params, None, "s", status=status, reason=reason, **shared)
    entries = run.repetitions or [run.aggregates[name] for name in ("median", "mean") if name in run.aggregates][:1]
    times = [_seconds(entry) for entry in entries]
    if not (times := [time for time in times if time == time]):
        return None
    record = records.measurement(
        benchmark,
        params,
        Decimal(repr(statistics.median(times))),
        "s",
        samples=[times] if len(times) > 1 else None,
        calls_per_sample=whole_number(entries[0].get("iterations"), "iterations") if run.repetitions else None,
        **shared,
    )
    rates = [finite_float(entry.get("bytes_per_second"), "bytes_per_second") or 0 for entry in entries]
    return records.bytes_at(statistics.median(rates), record)


def _seconds(entry: dict[str, Any]) -> float:
    time, unit = json_number(entry.get("real_time"), "real_time"), text_at(entry, "time_unit") or "ns"
    if time is None:
        raise BadInputError("it has no real_time")
    if units.time_power(unit) is None:
        raise BadInputError(f"{unit!r:.40} is not a unit of time")
    return units.stored_value(time, unit)


def split_name(name: str) -> tuple[str, dict[str, Any]]:
    """`Copy/8/align:64/manual_time` is `Copy/manual_time` with param1=8 and align=64."""
    first, *segments = name.split("/")
    words = [first]
    params: dict[str, Any] = {}
    for segment in segments:
        argument = _ARGUMENT.fullmatch(segment)
        if argument is None or argument[1] in params:
            words.append(segment)
        elif argument[1] not in _EFFORT:
            params[argument[1] or f"param{len(params) + 1}"] = decode_repr(argument[2])
    return "/".join(words), params
