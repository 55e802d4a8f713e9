"""The JSON of nvbench's `--json`, format 1."""

import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from perf_history.formats import records
from perf_history.formats.numbers import finite_float, json_number
from perf_history.formats.records import Record, as_object, list_at, object_at, text_at
from perf_history.formats.source import BadInputError, ReadLog, Source
from perf_history.model.methods import DEVICE_METHOD_PREFIX
from perf_history.model.units import SECONDS

# In order of preference. Always the mean: not every version writes a median, and an upgrade must not look like a step.
_METHODS = {
    "nv/cold/time/gpu/mean": f"{DEVICE_METHOD_PREFIX}nvbench-cold",
    "nv/batch/time/gpu/mean": f"{DEVICE_METHOD_PREFIX}nvbench-batch",
    "nv/cpu_only/time/cpu/mean": "nvbench-cpu",
}


def recognises(source: Source) -> bool:
    return records.listed_benchmarks(source.document) is not None and "devices" in source.document


def read(source: Source, log: ReadLog) -> pa.Table:
    version = object_at(object_at(object_at(source.document, "meta"), "version"), "json").get("major")
    if json_number(version, "the format's version") != 1:
        raise BadInputError(f"only format 1 of nvbench's JSON can be read, and this file states {version or 'none'}")
    devices = {
        text_at(device, "id"): text_at(device, "name") for device in map(as_object, list_at(source.document, "devices"))
    }
    return records.table_of(source.path, _states(source), lambda pair: _record(pair[0], pair[1], devices), log)


def _states(source: Source) -> Iterator[tuple[str, tuple[str | None, Any]]]:
    for benchmark in map(as_object, source.document["benchmarks"]):
        name = text_at(benchmark, "name")
        for place, state in records.numbered(f"benchmark {name!s:.200}, state", list_at(benchmark, "states")):
            yield place, (name, state)


def _record(benchmark: str | None, state: Any, devices: dict[str | None, str | None]) -> Record | None:
    state = as_object(state)
    params = dict(map(_axis_value, list_at(state, "axis_values")))
    machine = devices.get(text_at(state, "device"))
    if state.get("is_skipped"):
        reason = text_at(state, "skip_reason")
        return records.measurement(benchmark, params, None, SECONDS, status="skipped", reason=reason, machine=machine)
    summaries = {
        text_at(summary, "tag"): item.get("value")
        for summary in map(as_object, list_at(state, "summaries"))
        for item in map(as_object, list_at(summary, "data"))
        if item.get("name") == "value"
    }
    tag = next((tag for tag in _METHODS if tag in summaries), None)
    if tag is None:
        raise BadInputError("it has no mean time")
    time = json_number(summaries[tag], tag)
    record = records.measurement(benchmark, params, time, SECONDS, machine=machine, method=_METHODS[tag])
    rate_tag = f"{tag.partition('/time/')[0]}/bw/global/bytes_per_second"
    return records.bytes_at(finite_float(summaries.get(rate_tag), rate_tag), record)


def _axis_value(item: Any) -> tuple[str, Any]:
    """nvbench writes every value as text, beside its type."""
    item = as_object(item)
    name, value = text_at(item, "name") or "", item.get("value")
    number = json_number(value, name) if item.get("type") in ("int64", "float64") else None
    if number is None or not math.isfinite(number):
        return name, value
    return name, int(number) if item["type"] == "int64" else float(number)
