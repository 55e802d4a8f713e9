"""The measurements of one commit, for a person or as JSON."""

import itertools
from collections.abc import Sequence
from typing import Any

from perf_history.model.case import CaseId, describe_params
from perf_history.report.table import format_table
from perf_history.report.text import format_value, printable
from perf_history.store.schema import Row

_HEADER = ("case", "value", "GB/s", "TFLOP/s", "of ceiling", "limit", "host cost", "peak memory", "note")


def measurement_json(row: Row) -> dict[str, Any]:
    return {
        "benchmark": row.benchmark,
        "params": CaseId(row.benchmark, row.params).decoded_params(),
        "status": row.status,
        "reason": row.reason,
        "value": row.value,
        "unit": row.unit,
        "bandwidth_gbs": _bandwidth_gbs(row),
        "share_of_ceiling": _shares(row).get("copy"),
        "tflops": _tflops(row),
        "share_of_matrix_ceiling": _shares(row).get("matrix"),
        "limit": _tighter_limit(row),
        "host_cost_s": row.host_cost_s,
        "peak_memory_bytes": row.peak_memory_bytes,
        "kernel_hash": row.kernel_hash,
        "card": row.card,
        "disturbance": row.disturbance,
    }


def format_measurements(rows: Sequence[Row]) -> str:
    title = printable(rows[0].machine)
    if rows[0].ceiling_gbs:
        title += f", copy ceiling {rows[0].ceiling_gbs:,.0f} GB/s"
    if tflops := next((row.ceiling_tflops for row in rows if row.ceiling_tflops), None):
        title += f", matrix ceiling {tflops:,.4g} TFLOP/s"
    blocks = [title]
    for benchmark, group in itertools.groupby(rows, key=lambda row: row.benchmark):
        table = format_table(_HEADER, [_cells(row) for row in group], numeric=_HEADER[1:-1])
        blocks.append(f"{printable(benchmark)}\n{table}")
    return "\n\n".join(blocks)


def _cells(row: Row) -> list[str]:
    bandwidth, tflops, limit = _bandwidth_gbs(row), _tflops(row), _tighter_limit(row)
    return [
        describe_params(CaseId(row.benchmark, row.params).decoded_params()),
        format_value(row.value, row.unit),
        "" if bandwidth is None else f"{bandwidth:,.1f}",
        "" if tflops is None else f"{tflops:,.4g}",
        "" if limit is None else f"{_shares(row)[limit]:.0%}",
        # Without FLOPs there is only one limit to speak of.
        limit if limit and tflops else "",
        format_value(row.host_cost_s, "seconds"),
        format_value(row.peak_memory_bytes, "bytes"),
        (row.disturbance or "") if row.status == "ok" else f"{row.status}: {row.reason}",
    ]


def _bandwidth_gbs(row: Row) -> float | None:
    return row.bytes_moved / row.value / 1e9 if row.bytes_moved and row.value else None


def _tflops(row: Row) -> float | None:
    return row.flops / row.value / 1e12 if row.flops and row.value else None


def _shares(row: Row) -> dict[str, float]:
    rates = {"copy": (_bandwidth_gbs(row), row.ceiling_gbs), "matrix": (_tflops(row), row.ceiling_tflops)}
    return {limit: rate / ceiling for limit, (rate, ceiling) in rates.items() if rate and ceiling}


def _tighter_limit(row: Row) -> str | None:
    """The ceiling that allows the longer time, which is the one that the case comes nearer to."""
    shares = _shares(row)
    return max(shares, key=shares.__getitem__, default=None)
