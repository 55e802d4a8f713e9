"""The JSON of pytest-benchmark's `--benchmark-json` and `--benchmark-save`."""

from typing import Any

import pyarrow as pa

from perf_history.formats import records
from perf_history.formats.dates import date_if_readable
from perf_history.formats.numbers import json_number, whole_number
from perf_history.formats.records import Record, object_at, text_at
from perf_history.formats.source import BadInputError, ReadLog, Source
from perf_history.model.case import pytest_params
from perf_history.model.units import SECONDS

_NO_COMMIT = ("unversioned", "unknown")


def recognises(source: Source) -> bool:
    benchmarks = records.listed_benchmarks(source.document)
    return benchmarks is not None and (
        "machine_info" in source.document or any(object_at(b, "stats") for b in benchmarks)
    )


def read(source: Source, log: ReadLog) -> pa.Table:
    machine, commit = object_at(source.document, "machine_info"), object_at(source.document, "commit_info")
    cpu = object_at(machine, "cpu")
    # The file names the host's processor, which need not be the device that was timed.
    log.likely_machine = text_at(cpu, "brand_raw") or text_at(cpu, "brand") or text_at(machine, "node")
    measured = text_at(commit, "id")
    if commit.get("dirty"):
        log.notes.append(f"{source.path}: measured with uncommitted changes, so its commit is not taken from it.")
    stated = not commit.get("dirty") and measured not in _NO_COMMIT
    shared = {
        "commit": measured if stated else None,
        "commit_date": date_if_readable(commit.get("time")) if stated else None,
        "measured_at": date_if_readable(source.document.get("datetime")),
        "host": text_at(machine, "node"),
        "toolchain": records.json_object({"python": machine.get("python_version")}),
    }
    entries = records.numbered("benchmark", source.document["benchmarks"])
    return records.table_of(source.path, entries, lambda entry: _record(records.as_object(entry), shared), log)


def _record(entry: dict[str, Any], shared: Record) -> Record | None:
    name, bracket, case_id = (text_at(entry, "fullname") or text_at(entry, "name") or "").partition("[")
    stats = object_at(entry, "stats")
    if "median" not in stats:
        raise BadInputError("it has no stats.median")
    params = object_at(entry, "params")
    return records.measurement(
        name,
        pytest_params(params, case_id.removesuffix("]")) if bracket or params else {},
        json_number(stats["median"], "median"),
        SECONDS,
        # What pytest-benchmark calls rounds all run in one process, so together they are one round of ours.
        samples=records.checked_samples([stats["data"]]) if stats.get("data") else None,
        calls_per_sample=whole_number(stats.get("iterations"), "iterations"),
        **shared,
    )
