"""Reads a sheet with one case per row."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa

from perf_history.formats import records
from perf_history.formats.csv import layouts
from perf_history.formats.csv.axes import Sample
from perf_history.formats.csv.cells import is_blank, literal, parameter, unguarded
from perf_history.formats.csv.columns import Columns, has_what_is_needed, settle
from perf_history.formats.csv.header import Header, Row, find_header, rows
from perf_history.formats.csv.known_columns import is_of_a_known_tool, known_columns
from perf_history.formats.csv.values import ValueColumn
from perf_history.formats.dates import day_comes_first, parse_date
from perf_history.formats.numbers import NumberStyle, finite_float, whole_number
from perf_history.formats.records import Record
from perf_history.formats.source import BadInputError, ReadLog, Source, parse_json
from perf_history.model import units
from perf_history.model.case import decode_repr
from perf_history.model.metrics import BANDWIDTH, NUMBER_COLUMNS
from perf_history.model.sheet import SheetOptions
from perf_history.store.schema import TEXT_COLUMNS

_DATES = ("commit_date", "measured_at", "stated_at")
_JSON_OBJECTS = ("toolchain", "conditions", "jsonl_identity")
_SPECIAL_TEXTS = ("benchmark", "params", "unit", "status", "reason", "origin", *_JSON_OBJECTS)
# Stored as they are written.
_TEXTS = [name for name in TEXT_COLUMNS if name not in _SPECIAL_TEXTS]
# These seldom change from one row to the next.
_CONTEXT = (*_TEXTS, *_DATES, *_JSON_OBJECTS)
_STATUS_WORDS = {
    **dict.fromkeys(("pass", "passed", "success", "completed", "done"), "ok"),
    **dict.fromkeys(("fail", "error", "timeout", "oom"), "failed"),
    "skip": "skipped",
}
# The rows that settle how a sheet writes its numbers and dates.
_ROWS_SAMPLED = 20_000
_READINGS_KEPT = 20_000


def recognises(source: Source) -> bool:
    return not re.match(r'\{|\[\s*($|[\[\]{"\d])', source.head)


def read(source: Source, log: ReadLog) -> pa.Table:
    options = source.sheet

    def is_known(header: Header) -> bool:
        return bool(layouts.own_reader(header)) or is_of_a_known_tool(header) or has_what_is_needed(header, options)

    header = find_header(source, is_known)
    if header.is_export and options.spares_exports:
        options = SheetOptions()
    if (own_reader := layouts.own_reader(header)) and not options.names_columns:
        return own_reader(source, header, log)
    first_rows = itertools.islice(rows(source, header), _ROWS_SAMPLED)
    sample = Sample(header, [row for _, row in first_rows if isinstance(row, list)])
    columns = settle(header, sample, options, source.stem, known_columns(header, sample))
    log.notes += (f"{source.path}: {note}." for note in _notes(header, columns))
    if columns.parameters:
        log.inferred_axes = [] if options.names_columns else list(columns.parameters)
        log.doubtful_axes = [
            name
            for name in log.inferred_axes
            if (at := columns.parameters[name]) > columns.values[0].position or sample.has_fractions(at)
            if not sample.is_text(at)
        ]
    cells = ((place, (row, value)) for place, row in rows(source, header) for value in columns.values)
    return records.table_of(source.path, cells, _Sheet(header, columns, sample).record, log)


def _notes(header: Header, columns: Columns) -> Iterator[str]:
    if columns.parameters:
        yield f"read as parameters: {', '.join(columns.parameters)}"
    if ignored := [title for at, title in enumerate(header.titles) if title and at not in columns.used]:
        yield f"columns not read: {', '.join(ignored)}"
    if columns.merged:
        yield f"rows that differ in {header.listed(columns.merged)} count as repeats of one case"
    for unit in {value.unit for value in columns.values if value.unit}:
        if units.stored_unit(unit) != units.SECONDS and not units.is_rate(unit):
            yield f"less {unit!r:.40} counts as better, unless the setting `higher_is_better` lists that unit"


class _Sheet:
    def __init__(self, header: Header, columns: Columns, sample: Sample) -> None:
        self._header, self._columns, roles = header, columns, columns.roles

        def positions(*wanted: str) -> list[int]:
            return [roles[role] for role in wanted if role in roles]

        counted = [*(value.position for value in columns.values), *positions(BANDWIDTH.name, *NUMBER_COLUMNS)]
        self._numbers = NumberStyle.shown_by(sample.cells(*counted), header.usual_marks)
        self._day_first = day_comes_first(sample.cells(*positions(*_DATES)))
        self._last_position = max(columns.used)
        self._context_roles = {role: position for role, position in roles.items() if role in _CONTEXT}
        self._own_roles = {role: position for role, position in roles.items() if role not in _CONTEXT}
        self._number_roles = [role for role in NUMBER_COLUMNS if role in roles]
        # A long sheet repeats a few commits and cases, which are then read once each.
        self._context = lru_cache(_READINGS_KEPT)(self._read_context)
        self._params = lru_cache(_READINGS_KEPT)(self._read_params)

    def record(self, cell: tuple[Row, ValueColumn]) -> Record | None:
        row, column = self._header.checked(cell[0], self._last_position), cell[1]
        cells = self._cells(row, self._own_roles)
        text, status = unguarded(row[column.position]).strip(), cells.get("status", "").lower()
        status = self._columns.statuses.get(status, _STATUS_WORDS.get(status, status))
        if is_blank(text) and not status:
            return None
        self._header.require(row, self._columns.filled)
        number, unit = self._quantity(text, column, cells)
        context = self._context(*[row[position] for position in self._context_roles.values()])
        numbers = {name: finite_float(self._number(cells, name), name) for name in self._number_roles if name in cells}
        axes = [row[position] for position in self._columns.parameters.values()]
        record = records.measurement(
            self._columns.benchmark or cells.get("benchmark"),
            self._params(cells.get("params"), column.provider, *axes),
            number,
            unit,
            status=status,
            reason=cells.get("reason"),
            calls_per_sample=whole_number(self._number(cells, "calls_per_sample"), "calls_per_sample"),
            samples=_samples(cells.get("samples", ""), unit),
            **numbers,
        )
        # One bandwidth cannot be that of several implementations.
        rate = 0 if column.provider else float(self._number(cells, BANDWIDTH.name) or 0) * BANDWIDTH.scale
        return records.bytes_at(rate, record and record | context)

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

    def _quantity(self, text: str, column: ValueColumn, cells: dict[str, str]) -> tuple[Decimal | None, str]:
        number, own_unit = (None, None) if is_blank(text) else self._numbers.quantity(text)
        stated = cells.get("unit") or column.unit
        unit = own_unit or stated
        if own_unit and units.time_power(own_unit) is None and (stated or unit) != unit:
            raise BadInputError(f"{text!r:.60} is not in the column's unit, {stated}")
        if column.is_time and number is not None and units.time_power(unit or "") is None:
            title = self._header.titles[column.position]
            what = f"is in {unit!r:.40}, which is no unit of time" if unit else "has no unit"
            raise BadInputError(
                f"the time {text!r:.60} {what}. Put s, ms, us or ns after it or after {title!r}, or give --unit"
            )
        return number, unit or units.unit_from_name(cells.get("benchmark", ""))

    def _number(self, cells: dict[str, str], name: str) -> Decimal | None:
        text = cells.get(name, "")
        return None if is_blank(text) else self._numbers.quantity(text)[0]

    def _read_params(self, listed: str | None, provider: str | None, *texts: str) -> str:
        cells = {name: unguarded(text.strip()) for name, text in zip(self._columns.parameters, texts, strict=True)}
        params = {name: parameter(text, self._numbers) for name, text in cells.items() if text}
        params |= {"provider": provider} if provider else {}
        return records.encoded_params(params if listed is None else _listed_params(listed) | params)


def _listed_params(text: str) -> dict[str, Any]:
    """A JSON object, as pandas prints one, or `hidden=4096, num_tokens=512`."""
    if text.startswith("{"):
        return _json_object(text, "params", or_as_python_prints_it=True)
    pairs = [pair.partition("=") for pair in re.split(r"[,; ]\s*(?=\w+\s*=)", text.strip(",; "))]
    if not all(name.strip() and sign for name, sign, _ in pairs):
        raise BadInputError(f'params {text!r:.60} should look like hidden=4096,hc=4 or {{"hidden": 4096, "hc": 4}}')
    return {name.strip(): literal(value.strip(",; ")) for name, _, value in pairs}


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
