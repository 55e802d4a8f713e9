"""The JSON Lines that TileKernels-style pytest plugins write: one object per kernel, operation and parameters."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, TextIO

import pyarrow as pa

from perf_history.formats import records
from perf_history.formats.dates import parse_date
from perf_history.formats.numbers import finite_float, json_quantity
from perf_history.formats.records import Record, text_at
from perf_history.formats.source import BadInputError, ReadLog, Source, parse_json
from perf_history.model import units
from perf_history.model.case import CaseId, benchmark_name, describe_value, encode_params, whole_numbers
from perf_history.model.methods import DEVICE_METHOD_PREFIX
from perf_history.model.metrics import BANDWIDTH
from perf_history.model.units import SECONDS
from perf_history.store import tables

# These plugins time with the device's profiler, but do not say which.
METHOD = f"{DEVICE_METHOD_PREFIX}profiler"
# What an export adds under this key lets a line read back into its own series. Other readers ignore it.
OWN_KEY = "perf_history"
_OWN_TEXTS = (
    *("env", "run_id", "status", "reason", "method", "benchmark_version", "disturbance"),
    *("workload_version", "toolchain", "verification", "acceptance"),
)
_OWN_DATES = ("commit_date", "measured_at")


def jsonl_case(benchmark: str, params: str, jsonl_identity: object) -> CaseId:
    """What a row is called in this format. A stored row and its line in a baseline get the same answer.

    The arguments are the row's columns; `jsonl_identity` may be None or NaN.
    """
    kernel, operation, all_params = _identity(benchmark, params, jsonl_identity)
    return CaseId(benchmark_name(kernel, operation), encode_params(whole_numbers(all_params)))


def case_of_line(line: str) -> tuple[CaseId, str | None] | None:
    """The case that a line is of, and its machine. None for a blank line or a comment."""
    if not line.strip() or line.lstrip().startswith(("#", "//")):
        return None
    if (record := _record(line.strip())) is None:
        return None
    return jsonl_case(record["benchmark"], record["params"], record["jsonl_identity"]), record["machine"]


def recognises(source: Source) -> bool:
    """By an object per line, or a top-level `kernel`. The other JSON formats may hold that key too, but deep inside."""
    before, found, _ = source.head.lower().partition('"kernel"')
    before = re.sub(r'"(?:[^"\\\n]|\\.)*+"', "", before)
    in_object = before.count("{") - before.count("}") == 1 and re.search(r"^[ \t\[]*+\{", before, re.MULTILINE)
    return bool(found and in_object) or bool(re.match(r"\{[^\n]*\}\s*\n\s*\{", source.head))


def read(source: Source, log: ReadLog) -> pa.Table:
    return records.table_of(source.path, _entries(source), _record, log)


def write(table: pa.Table, file: TextIO) -> None:
    file.writelines(map(line_of, tables.records(table.drop_columns("samples"))))


def _declared(jsonl_identity: Any) -> dict[str, Any]:
    # Earlier releases imported cells that are not JSON.
    with suppress(TypeError, ValueError):
        return dict(json.loads(jsonl_identity))
    return {}


def _identity(benchmark: str, params: str, jsonl_identity: Any) -> tuple[str, str, dict[str, Any]]:
    declared = _declared(jsonl_identity)
    all_params = {**declared.get("params", {}), **json.loads(params)}
    return declared.get("kernel", benchmark), declared.get("operation", ""), all_params


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for key, value in pairs:
        if entry.setdefault(key, value) is not value and entry[key] != value:
            raise BadInputError(f"{key!r:.60} is given twice, with different values")
    return entry


def _in_lower_case(entry: dict[str, Any]) -> dict[str, Any]:
    """For the format's own keys. Parameters keep their spelling: a kernel may have both `M` and `m`."""
    return _without_repeats((key.strip().lower(), value) for key, value in entry.items())


_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_without_repeats)


def _entries(source: Source) -> Iterator[tuple[str, Any]]:
    """Lines, which are parsed one by one so that a bad one costs only itself; or what jq made of them."""
    if source.head.startswith("["):
        yield from records.numbered("entry", source.document)
        return
    indented: list[str] = []
    for number, line in enumerate(source.lines(), start=1):
        text = line.strip()
        if indented or text == "{":
            indented.append(text)
            if line.startswith("}"):
                yield f"line {number - len(indented) + 1}", " ".join(indented)
                indented = []
        elif text.strip("\x1a") and not text.startswith(("#", "//")):
            yield f"line {number}", text
    if indented:
        yield f"line {number - len(indented) + 1}", " ".join(indented)


def _record(entry: Any) -> Record | None:
    entry = records.as_object(parse_json(entry.removesuffix(","), _DECODER) if isinstance(entry, str) else entry)
    entry = _in_lower_case(entry)
    kernel, operation = text_at(entry, "kernel"), text_at(entry, "operation") or ""
    params = {} if entry.get("params") is None else entry["params"]
    if kernel is None:
        raise BadInputError("it has no kernel")
    if not isinstance(params, dict):
        raise BadInputError("params is not a JSON object")
    own = _in_lower_case(records.object_at(entry, OWN_KEY))
    if not own:
        kernel, operation, params = kernel.strip(), operation.strip(), whole_numbers(records.plain_json(params))
    fixed = records.plain_json(records.object_at(own, "fixed_params"))
    benchmark = text_at(own, "benchmark") or benchmark_name(kernel, operation)
    declared = benchmark != kernel or fixed
    columns: dict[str, Any] = {name: text_at(own, name) for name in _OWN_TEXTS} if own else {"method": METHOD}
    columns |= {name: parse_date(text_at(own, name)) for name in _OWN_DATES}
    number, unit = _quantity(entry)
    record = records.measurement(
        benchmark,
        {name: value for name, value in params.items() if name not in fixed},
        number,
        unit,
        commit=text_at(entry, "commit"),
        machine=text_at(entry, "cluster") or text_at(entry, "machine"),
        jsonl_identity=json.dumps({"kernel": kernel, "operation": operation, "params": fixed}) if declared else None,
        bytes_moved=finite_float(own.get("bytes_moved"), "bytes_moved"),
        extras=json.dumps(records.plain_json(extras)) if (extras := records.object_at(entry, "extras")) else None,
        **columns,
    )
    return records.bytes_at((finite_float(entry.get("bandwidth_gbs"), "bandwidth_gbs") or 0) * 1e9, record)


def _quantity(entry: dict[str, Any]) -> tuple[Decimal | None, str]:
    for key in ("time_us", "time_ms", "time_ns", "time_s"):
        if key in entry:
            number, unit = json_quantity(entry[key], key)
            if unit and units.time_power(unit) is None:
                raise BadInputError(f"{key}: {unit!r:.40} is not a unit of time")
            return number, unit or key.removeprefix("time_")
    if "value" not in entry:
        raise BadInputError("it has no time_us")
    number, unit = json_quantity(entry["value"], "value")
    return number, unit or text_at(entry, "unit") or units.UNKNOWN_UNIT


def line_of(row: Record) -> str:
    kernel, operation, params = _identity(row["benchmark"], row["params"], row["jsonl_identity"])
    value, own_params = row["value"], json.loads(row["params"])
    declared = _declared(row["jsonl_identity"])
    case = {
        "kernel": kernel,
        "operation": operation,
        "params": dict(sorted(params.items())),
        "param_id": declared.get("param_id")
        or "".join(f"{name}={describe_value(item)}," for name, item in params.items()),
        "cluster": row["machine"],
    }
    own = {
        **{name: row[name] for name in ("benchmark", "bytes_moved", *_OWN_TEXTS)},
        **{name: row[name] and row[name].isoformat() for name in _OWN_DATES},
        "fixed_params": {name: item for name, item in params.items() if name not in own_params} or None,
    }
    rest = {"commit": row["commit"], OWN_KEY: {name: item for name, item in own.items() if item is not None}}
    with suppress(TypeError, ValueError):
        rest = {"extras": json.loads(row["extras"]), **rest}
    if row["unit"] != SECONDS:
        return json.dumps({**case, "value": value, "unit": row["unit"], **rest}) + "\n"
    bandwidth = {BANDWIDTH.name: round(gbs, 4)} if (gbs := BANDWIDTH.if_known(row)) else {}
    added = {key: declared[key] for key in ("extra_params",) if key in declared}
    # Spelt by moving the decimal point, which `json` cannot do: times 1e6 would not read back as the same float.
    time_us = "null" if value is None else f"{Decimal(repr(value)).scaleb(6):f}"
    return f'{json.dumps(case)[:-1]}, "time_us": {time_us}, {json.dumps({**added, **bandwidth, **rest})[1:]}\n'
