"""One measurement as a dictionary of the store's columns, and the checks that every reader applies to it."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, get_args

import pyarrow as pa

from perf_history.formats.source import BadInputError, ReadLog
from perf_history.model import units
from perf_history.model.case import encode_params
from perf_history.model.measurement import Status
from perf_history.model.units import SECONDS
from perf_history.store import tables
from perf_history.system.text import storable

MAX_PARAMS_DEPTH = 20
MAX_TEXT_CHARACTERS = 100_000
MAX_BAD_ITEMS = 1000
_NAMED_BAD_ITEMS = 10
_CHUNK_RECORDS = 20_000
_STATUSES = get_args(Status)

Record = dict[str, Any]
_Item = TypeVar("_Item")


def measurement(
    benchmark: str | None,
    params: Mapping[str, Any] | str,
    number: Decimal | None,
    unit: str,
    *,
    status: str | None = None,
    reason: str | None = None,
    **columns: Any,
) -> Record | None:
    """A checked record, with a time in seconds. None for NaN, which is neither measured nor failed."""
    if not benchmark or benchmark.isspace():
        raise BadInputError("the benchmark has no name")
    status = status.strip().lower() if status else "ok"
    if status not in _STATUSES:
        raise BadInputError(f"the status {status!r:.40} is not one of {', '.join(_STATUSES)}")
    value = None
    if status == "ok":
        if number is None:
            raise BadInputError(f"{benchmark:.200} has no value")
        if number.is_nan():
            return None
        value = units.stored_value(number, unit)
        if math.isinf(value) or (value <= 0 and units.stored_unit(unit) == SECONDS):
            status, reason, value = "failed", f"the file gives the impossible value {number:.6g} {unit}", None
    record = {
        **columns,
        "benchmark": benchmark,
        "params": params if isinstance(params, str) else encoded_params(params),
        "unit": units.stored_unit(unit),
        "value": value,
        "status": status,
        "reason": reason,
    }
    for name, content in record.items():
        if type(content) is str:
            checked_text(name, content)
    return record


def encoded_params(params: Mapping[str, Any]) -> str:
    """`measurement` takes this in place of the parameters."""
    return encode_params(plain_json(params))


def plain_json(value: Any, depth: int = 0) -> Any:
    """As `json` can write it: decimals become floats, and NaN and infinity text, as they do in asv's reprs."""
    if depth > MAX_PARAMS_DEPTH:
        raise BadInputError(f"the parameters are nested more than {MAX_PARAMS_DEPTH} deep")
    if isinstance(value, dict):
        return {key: plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [plain_json(item, depth + 1) for item in value]
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else repr(float(value))
    return value


def bytes_at(rate_per_second: float | None, record: Record | None) -> Record | None:
    """Adds the bytes moved that a stated bandwidth implies; the store derives bandwidth from bytes and time."""
    if record and record["value"] and record["unit"] == SECONDS and not record.get("bytes_moved"):
        moved = (rate_per_second or 0) * record["value"]
        record["bytes_moved"] = moved if 0 < moved < math.inf else None
    return record


def table_of(
    path: Path, items: Iterable[tuple[str, _Item]], convert: Callable[[_Item], Record | None], log: ReadLog
) -> pa.Table:
    """Converts each item, which comes with its place in the file. A bad one is reported and left out."""
    converted = _converted(path, items, convert, log)
    chunks = iter(lambda: list(itertools.islice(converted, _CHUNK_RECORDS)), [])
    return tables.concatenate(map(tables.from_records, chunks))


def representative(repeats: Sequence[Record]) -> Record:
    """The one row that stands for a case measured several times: the median, which is a stored value, not a mean."""
    if measured := sorted((row for row in repeats if row["status"] == "ok"), key=lambda row: row["value"]):
        return measured[(len(measured) - 1) // 2]
    return min(repeats, key=lambda row: row["status"] == "skipped")


def checked_samples(rounds: list[Any]) -> list[list[float]]:
    try:
        checked: list[list[float]] = pa.array(rounds, pa.list_(pa.float64())).to_pylist()
    except (pa.ArrowInvalid, TypeError, OverflowError):
        raise BadInputError("the samples are not lists of numbers") from None
    return [[sample for sample in round_ if sample is not None] for round_ in checked if round_]


def numbered(noun: str, items: Iterable[_Item]) -> Iterator[tuple[str, _Item]]:
    return ((f"{noun} {number}", item) for number, item in enumerate(items, start=1))


def listed_benchmarks(document: Any) -> list[Any] | None:
    """The list that pytest-benchmark, Google Benchmark and nvbench all keep under `benchmarks`."""
    benchmarks = document.get("benchmarks") if isinstance(document, dict) else None
    return benchmarks if isinstance(benchmarks, list) else None


def as_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadInputError(f"expected a JSON object, not {value!r:.40}")
    return value


def list_at(container: Mapping[str, Any], key: str) -> list[Any]:
    value = container.get(key) or []
    if not isinstance(value, list):
        raise BadInputError(f"{key} is not a list")
    return value


def object_at(container: Any, key: str) -> dict[str, Any]:
    """The JSON object under `key`; empty where there is none."""
    value = container.get(key) if isinstance(container, dict) else None
    return value if isinstance(value, dict) else {}


def text_at(container: Mapping[str, Any], key: str) -> str | None:
    value = container.get(key)
    if isinstance(value, dict | list):
        raise BadInputError(f"{key} should be text, not a {'list' if isinstance(value, list) else 'JSON object'}")
    return None if value is None or value == "" else checked_text(key, str(value))


def json_object(values: Mapping[str, Any]) -> str | None:
    """The text of the `toolchain` column, or None where nothing is known."""
    known = {name: value for name, value in values.items() if isinstance(value, str) and value}
    return json.dumps(known, sort_keys=True) if known else None


def checked_text(name: str, text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise BadInputError(f"{name} is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters")
    if not text.isascii() and storable(text) != text:
        raise BadInputError(f"{name} holds half a Unicode character")
    return text


def _converted(
    path: Path, items: Iterable[tuple[str, _Item]], convert: Callable[[_Item], Record | None], log: ReadLog
) -> Iterator[Record]:
    bad = empty = 0
    for place, item in items:
        try:
            if record := convert(item):
                yield record
            else:
                empty += 1
        except BadInputError as error:
            if (bad := bad + 1) <= _NAMED_BAD_ITEMS:
                log.problem(path, f"{place}: {error}")
            elif bad > MAX_BAD_ITEMS:
                raise BadInputError(f"more than {MAX_BAD_ITEMS:,} entries are unreadable, so none was taken") from None
    if empty:
        log.notes.append(f"{path}: entries passed over because their value is blank or NaN: {empty:,}.")
    if bad > _NAMED_BAD_ITEMS:
        log.problem(path, f"{bad - _NAMED_BAD_ITEMS} more entries could not be read")
