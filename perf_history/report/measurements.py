"""The measurements of one commit, for a person or as JSON."""

import itertools
from collections.abc import Sequence
from typing import Any

from perf_history.params import CaseId, describe_params
from perf_history.report.table import format_table
from perf_history.report.text import format_value, printable
from perf_history.store.schema import Row

_HEADER = ("case", "value", "GB/s", "of ceiling", "TFLOP/s", "host cost", "peak memory", "note")


def measurement_json(row: Row) -> dict[str, Any]:
    return {
        "benchmark": row.benchmark,
        "params": CaseId(row.benchmark, row.params).decoded_params(),
        "status": row.status,
        "reason": row.reason,
        "value": row.value,
        "unit": row.unit,
        "bandwidth_gbs": _bandwidth_gbs(row),
        "share_of_ceiling": _share_of_ceiling(row),
        "host_cost_s": row.host_cost_s,
        "peak_memory_bytes": row.peak_memory_bytes,
        "kernel_hash": row.kernel_hash,
    }


def format_measurements(rows: Sequence[Row]) -> str:
    title = printable(rows[0].machine)
    if rows[0].ceiling_gbs:
        title += f", copy ceiling {rows[0].ceiling_gbs:,.0f} GB/s"
    blocks = [title]
    for benchmark, group in itertools.groupby(rows, key=lambda row: row.benchmark):
        table = format_table(_HEADER, [_cells(row) for row in group], numeric=_HEADER[1:-1])
        blocks.append(f"{printable(benchmark)}\n{table}")
    return "\n\n".join(blocks)


def _cells(row: Row) -> list[str]:
    bandwidth, share = _bandwidth_gbs(row), _share_of_ceiling(row)
    return [
        describe_params(CaseId(row.benchmark, row.params).decoded_params()),
        format_value(row.value, row.unit),
        "" if bandwidth is None else f"{bandwidth:,.1f}",
        "" if share is None else f"{share:.0%}",
        f"{row.flops / row.value / 1e12:.3g}" if row.flops and row.value else "",
        format_value(row.host_cost_s, "seconds"),
        format_value(row.peak_memory_bytes, "bytes"),
        "" if row.status == "ok" else f"{row.status}: {row.reason}",
    ]


def _bandwidth_gbs(row: Row) -> float | None:
    return row.bytes_moved / row.value / 1e9 if row.bytes_moved and row.value else None


def _share_of_ceiling(row: Row) -> float | None:
    bandwidth = _bandwidth_gbs(row)
    return bandwidth / row.ceiling_gbs if bandwidth and row.ceiling_gbs else None
