"""Writes every stored column as CSV."""

import csv
import json
from datetime import datetime
from typing import Any, TextIO

import pyarrow as pa

from perf_history.formats.csv.cells import guarded
from perf_history.model.metrics import BANDWIDTH
from perf_history.store import tables
from perf_history.store.schema import TEXT_COLUMNS

# Spreadsheets and scripts read by position, so these keep their places and any other column follows them.
FIXED_COLUMNS = [
    *("run_id", "commit", "commit_date", "machine", "env", "benchmark", "params", "value", "unit", "status"),
    *(BANDWIDTH.name, "origin", "commit_subject", "measured_at", "reason", "calls_per_sample", "bytes_moved"),
    *("flops", "ceiling_gbs", "host_cost_s", "peak_memory_bytes", "benchmark_version", "method", "kernel_hash"),
    *("toolchain", "host", "conditions", "full_suite", "jsonl_identity", "samples"),
    *("ceiling_tflops", "card", "disturbance", "planned_from"),
]
COLUMNS = [*FIXED_COLUMNS, *(name for name in tables.COLUMNS if name not in FIXED_COLUMNS)]


def write(table: pa.Table, file: TextIO) -> None:
    # Without the mark, Excel reads anything beyond ASCII in the local code page.
    if not all(text.isascii() for name in TEXT_COLUMNS for text in tables.distinct(table[name])):
        file.write("\ufeff")
    for name in TEXT_COLUMNS:
        table = tables.with_column(table, name, tables.map_texts(table[name], guarded))
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for row in tables.records(table):
        row[BANDWIDTH.name] = BANDWIDTH.if_known(row)
        writer.writerow([_cell(row[name]) for name in COLUMNS])


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else value
