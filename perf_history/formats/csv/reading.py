"""Reads a sheet with one measurement per row."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa

from perf_history.formats import records
from perf_history.formats.csv.cells import unguarded
from perf_history.formats.csv.header import Header, find_header
from perf_history.formats.dates import day_comes_first, parse_date
from perf_history.formats.numbers import NumberStyle, finite_float, whole_number
from perf_history.formats.records import Record
from perf_history.formats.source import BadInputError, ReadLog, Source, parse_json
from perf_history.model import units
from perf_history.model.case import decode_repr
from perf_history.model.metrics import BANDWIDTH, NUMBER_COLUMNS
from perf_history.store.schema import TEXT_COLUMNS

_DATES = ("commit_date", "measured_at")
_JSON_OBJECTS = ("toolchain", "conditions", "jsonl_identity")
_SPECIAL_TEXTS = ("benchmark", "params", "unit", "status", "reason", "origin", *_JSON_OBJECTS)
# Stored as they are written.
_TEXTS = [name for name in TEXT_COLUMNS if name not in _SPECIAL_TEXTS]
# These seldom change from one row to the next.
_CONTEXT = (*_TEXTS, *_DATES, *_JSON_OBJECTS)
_NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "null", "none"}
_STATUS_WORDS = {"pass": "ok", "passed": "ok", "success": "ok", "fail": "failed", "error": "failed", "skip": "skipped"}
# The rows that settle how a sheet writes its numbers and dates.
_ROWS_SAMPLED = 20_000
_READINGS_KEPT = 20_000


def recognises(source: Source) -> bool:
    return not re.match(r'\{|\[\s*($|[\[\]{"\d])', source.head)


def read(source: Source, log: ReadLog) -> pa.Table:
    header = find_header(source)
    if header.parameters:
        log.notes.append(f"{source.path}: read as parameters: {', '.join(header.parameters)}.")
    if header.ignored:
        log.notes.append(f"{source.path}: columns not read: {', '.join(header.ignored)}.")
    sample = [row for _, row in itertools.islice(_rows(source, header), _ROWS_SAMPLED) if isinstance(row, list)]
    return records.table_of(source.path, _rows(source, header), _Sheet(header, sample).record, log)


def _rows(source: Source, header: Header) -> Iterator[tuple[str, list[str] | csv.Error]]:
    lines = itertools.islice(source.lines(), header.line, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=not header.is_export, strict=True)
    titles = list(filter(None, header.titles))
    while True:
        place = f"line {header.line + reader.line_num + 1}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield place, error
            continue
        filled = [text for cell in row if cell and (text := cell.strip("\x1a \t\xa0"))]
        is_remark = len(filled) == 1 and filled[0].startswith("#")
        # Sheets that were joined repeat their header.
        if filled and filled != titles and not is_remark:
            yield place, row


class _Sheet:
    def __init__(self, header: Header, sample: list[list[str]]) -> None:
        self._header = header

        def column(*roles: str) -> list[str]:
            positions = [header.roles[role] for role in roles if role in header.roles]
            return [row[position].strip() for row in sample for position in positions if position < len(row)]

        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        usual_marks = ".," if header.delimiter == ";" else "."
        self._numbers = NumberStyle.shown_by(column("value", BANDWIDTH.name, *NUMBER_COLUMNS), usual_marks)
        self._day_first = day_comes_first(column(*_DATES))
        self._last_position = max([*header.roles.values(), *header.parameters.values()])
        self._context_roles = {role: position for role, position in header.roles.items() if role in _CONTEXT}
        self._own_roles = {role: position for role, position in header.roles.items() if role not in _CONTEXT}
        self._number_roles = [role for role in NUMBER_COLUMNS if role in header.roles]
        # A long sheet repeats a few commits and cases, which are then read once each.
        self._context = lru_cache(_READINGS_KEPT)(self._read_context)
        self._params = lru_cache(_READINGS_KEPT)(self._read_params)

    def record(self, row: list[str] | csv.Error) -> Record | None:
        if isinstance(row, csv.Error):
            raise BadInputError(f"a quote is misplaced or not closed ({row})")
        self._check_width(row)
        cells = self._cells(row, self._own_roles)
        status = cells.get("status", "").lower()
        status = _STATUS_WORDS.get(status, status)
        if cells.get("value", "").lower() in _NO_VALUE and not status:
            return None
        number, unit = self._quantity(cells)
        context = self._context(*[row[position] for position in self._context_roles.values()])
        numbers = {name: finite_float(self._number(cells, name), name) for name in self._number_roles if name in cells}
        record = records.measurement(
            cells.get("benchmark"),
            self._params(cells.get("params"), *[row[position] for position in self._header.parameters.values()]),
            number,
            unit,
            status=status,
            reason=cells.get("reason"),
            calls_per_sample=whole_number(self._number(cells, "calls_per_sample"), "calls_per_sample"),
            samples=_samples(cells.get("samples", ""), unit),
            **numbers,
        )
        rate = float(self._number(cells, BANDWIDTH.name) or 0) * BANDWIDTH.scale
        return records.bytes_at(rate, record and record | context)

    def _check_width(self, row: list[str]) -> None:
        width = len(self._header.titles)
        if len(row) <= self._last_position:
            raise BadInputError(f"it has {len(row)} of the header's {width} cells. Is it cut off?")
        if len(row) > width and any(cell.strip("\x1a \t") for cell in row[width:]):
            raise BadInputError(
                f"it has more than the header's {width} cells. Quote any that holds {self._header.delimiter!r}"
            )

    def _cells(self, row: Sequence[str], roles: Mapping[str, int]) -> dict[str, str]:
        """The cells that are not blank, by the stored column that they fill."""
        exact = self._header.is_export
        return {role: unguarded(text) for role, at in roles.items() if (text := row[at] if exact else row[at].strip())}

    def _read_context(self, *texts: str) -> Record:
        cells = self._cells(texts, {role: index for index, role in enumerate(self._context_roles)})
        if re.fullmatch(r"\d([.,]\d+)?E\+\d+", cells.get("commit", "")):
            raise BadInputError(f"a spreadsheet has made the commit a number, {cells['commit']}. Format it as text")
        columns = {name: cells[name] for name in _TEXTS if name in cells}
        columns |= {name: cells[name] for name in _JSON_OBJECTS if name in cells and _json_object(cells[name], name)}
        dates = {name: parse_date(cells[name], self._day_first) for name in _DATES if name in cells}
        return {**dates, **{name: records.checked_text(name, text) for name, text in columns.items()}}

    def _quantity(self, cells: dict[str, str]) -> tuple[Decimal | None, str]:
        text = cells.get("value", "").strip()
        number, own_unit = (None, None) if text.lower() in _NO_VALUE else self._numbers.quantity(text)
        unit = own_unit or cells.get("unit") or self._header.unit
        if own_unit and units.time_power(own_unit) is None and (cells.get("unit") or self._header.unit or unit) != unit:
            raise BadInputError(f"{text!r:.60} is not in the column's unit, {cells.get('unit') or self._header.unit}")
        if self._header.is_time and number is not None and units.time_power(unit or "") is None:
            title = self._header.titles[self._header.roles["value"]]
            what = f"is in {unit!r:.40}, which is no unit of time" if unit else "has no unit"
            raise BadInputError(f"the time {text!r:.60} {what}. Put s, ms, us or ns after it or after {title!r}")
        return number, unit or units.unit_from_name(cells.get("benchmark", ""))

    def _number(self, cells: dict[str, str], name: str) -> Decimal | None:
        text = cells.get(name, "")
        return None if text.lower() in _NO_VALUE else self._numbers.quantity(text)[0]

    def _read_params(self, listed: str | None, *texts: str) -> str:
        if listed is not None:
            return records.encoded_params(_listed_params(listed))
        cells = {name: unguarded(text.strip()) for name, text in zip(self._header.parameters, texts, strict=True)}
        return records.encoded_params({name: self._parameter(text) for name, text in cells.items() if text})

    def _parameter(self, text: str) -> Any:
        """A spreadsheet may show 4096 as `4,096` or `4096.00`; `64,64` in a comma-separated file is a shape."""
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        is_shape = re.fullmatch(r"\d+,(\d\d?|\d{4,})", text) and "," not in self._numbers.decimal_marks
        if not is_shape and re.fullmatch(r"[-+\u2212]?(0|[1-9][\d\s'\u2019]*)([.,]\d+)*([eE][-+]?\d\d?)?", text):
            try:
                number = self._numbers.quantity(text)[0]
            except BadInputError:
                if re.fullmatch(r"\d+[.,]\d{3}", text):
                    raise
                return text
            return int(number) if number == number.to_integral_value() else float(number)
        return _literal(text)


def _literal(text: str) -> Any:
    return decode_repr(text) if text[:1] in "'\"([{-0123456789" or text in ("True", "False", "None") else text


def _listed_params(text: str) -> dict[str, Any]:
    """A JSON object, as pandas prints one, or `hidden=4096, num_tokens=512`."""
    if text.startswith("{"):
        return _json_object(text, "params", or_as_python_prints_it=True)
    pairs = [pair.partition("=") for pair in re.split(r"[,; ]\s*(?=\w+\s*=)", text.strip(",; "))]
    if not all(name.strip() and sign for name, sign, _ in pairs):
        raise BadInputError(f'params {text!r:.60} should look like hidden=4096,hc=4 or {{"hidden": 4096, "hc": 4}}')
    return {name.strip(): _literal(value.strip(",; ")) for name, _, value in pairs}


def _json_object(text: str, name: str, *, or_as_python_prints_it: bool = False) -> dict[str, Any]:
    """Only parameters are stored in our own spelling. Other cells are stored as they are, so they must be JSON."""
    try:
        parsed = parse_json(text)
    except BadInputError:
        parsed = decode_repr(text) if or_as_python_prints_it else None
    if not isinstance(parsed, dict):
        raise BadInputError(f'{name} is not a JSON object such as {{"key": "text"}}: {text!r:.60}')
    kinds = {"kernel": str, "operation": str, "params": dict} if name == "jsonl_identity" else {}
    if not all(isinstance(parsed.get(key, kind()), kind) for key, kind in kinds.items()):
        raise BadInputError("jsonl_identity should hold a kernel, an operation and an object of params")
    return parsed


def _samples(text: str, unit: str) -> list[list[float]] | None:
    """A plain number under `samples` is a count of them."""
    if not text.startswith("["):
        return None
    try:
        listed = parse_json(text)
    except BadInputError:
        raise BadInputError("samples is not a JSON list. A spreadsheet cuts long cells: delete the column") from None
    rounds = records.checked_samples(listed if all(isinstance(item, list) for item in listed) else [listed])
    return [[sample / units.per_second(unit) for sample in round_] for round_ in rounds] or None
