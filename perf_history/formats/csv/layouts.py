"""The sheets of tools that need a reader of their own."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from perf_history.formats import google_benchmark, records
from perf_history.formats.csv.cells import is_blank, parameter
from perf_history.formats.csv.header import Header, Row, roles_of, rows
from perf_history.formats.dates import date_if_readable
from perf_history.formats.numbers import NumberStyle
from perf_history.formats.records import Record
from perf_history.formats.source import BadInputError, ReadLog, Source, parse_json

_GOOGLE = {"name", "iterations", "real_time", "cpu_time", "time_unit"}
_LIGER = {"kernel_name", "kernel_provider", "metric_name", "metric_unit", "x_name", "x_value", "y_value_50"}


def own_reader(header: Header) -> Callable[[Source, Header, ReadLog], pa.Table] | None:
    names = set(header.names)
    if names >= _LIGER:
        return _read_liger
    # With a commit or a machine added, it is a sheet of the user's own.
    return _read_google if names >= _GOOGLE and not roles_of(header.names).keys() & {"commit", "machine"} else None


def _cells(header: Header, row: Row) -> dict[str, str]:
    return dict(zip(header.names, map(str.strip, header.checked(row, -1)), strict=False))


def _number_style(source: Source, header: Header, name: str) -> NumberStyle:
    at = header.names.index(name)
    texts = (row[at] for _, row in rows(source, header) if isinstance(row, list) and at < len(row))
    return NumberStyle.shown_by(texts, header.usual_marks)


def _read_liger(source: Source, header: Header, log: ReadLog) -> pa.Table:
    numbers = _number_style(source, header, "y_value_50")

    def record(row: Row) -> Record | None:
        row = header.checked(row, len(header.titles) - 1)
        cells = _cells(header, row)
        if is_blank(cells["y_value_50"]):
            return None
        header.require(row, map(header.names.index, sorted(_LIGER)))
        params = {
            **records.as_object(parse_json(cells.get("extra_benchmark_config_str") or "{}")),
            "provider": cells["kernel_provider"],
            **({"mode": mode} if (mode := cells.get("kernel_operation_mode")) else {}),
            cells["x_name"]: parameter(cells["x_value"], numbers),
        }
        return records.measurement(
            f"{cells['kernel_name']}.{cells['metric_name']}",
            params,
            numbers.quantity(cells["y_value_50"])[0],
            cells["metric_unit"],
            commit=cells.get("commit") or None,
            machine=cells.get("gpu_name") or None,
            measured_at=date_if_readable(cells.get("timestamp")),
        )

    return records.table_of(source.path, rows(source, header), record, log)


def _read_google(source: Source, header: Header, log: ReadLog) -> pa.Table:
    numbers = _number_style(source, header, "real_time")

    def entries() -> Iterator[dict[str, Any]]:
        for place, row in rows(source, header):
            try:
                cells = _cells(header, header.checked(row, header.names.index("time_unit")))
                counted = [name for name in ("iterations", "real_time", "bytes_per_second") if cells.get(name)]
                yield {
                    **cells,
                    **{name: numbers.quantity(cells[name])[0] for name in counted},
                    # Only the JSON of old versions leaves it out, and means nanoseconds.
                    "time_unit": cells["time_unit"] or "a blank cell",
                    # The column is blank for a run that ended well, and `false` for one that skipped itself.
                    "error_occurred": cells.get("error_occurred", "").lower() == "true",
                    "skipped": not cells["real_time"] and cells.get("error_occurred", "").lower() == "false",
                }
            except BadInputError as error:
                log.problem(source.path, f"{place}: {error}")

    preamble = itertools.islice(source.lines(), header.line - 1)
    context = {"date": next((line.strip() for line in preamble if date_if_readable(line.strip())), None)}
    return google_benchmark.read_entries(source.path, context, list(entries()), log)
