"""The measurements of one commit, as a table for the terminal."""

import itertools
from collections.abc import Sequence

from perf_history.analysis.ceilings import ceiling_shares
from perf_history.model.case import describe_params
from perf_history.model.measurement import Measurement
from perf_history.model.metrics import BANDWIDTH, COMPUTE, METRICS, RATES
from perf_history.model.units import format_value
from perf_history.report.table import format_table
from perf_history.system.text import printable

_HEADER = ("case", "value", "GB/s", "TFLOP/s", "of ceiling", "limit", *(metric.label for metric in METRICS), "note")


def format_measurements(rows: Sequence[Measurement]) -> str:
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


def _cells(row: Measurement) -> list[str]:
    columns = row.columns()
    bandwidth, tflops, shares = BANDWIDTH.if_known(columns), COMPUTE.if_known(columns), ceiling_shares(columns)
    return [
        describe_params(row.case.decoded_params()),
        format_value(row.value, row.unit),
        "" if bandwidth is None else f"{bandwidth:,.1f}",
        "" if tflops is None else f"{tflops:,.4g}",
        f"{shares.tighter:.0%}" if shares.tighter > 0 else "",
        # Without FLOPs there is only one limit to speak of.
        RATES[shares.limit].limit if shares.tighter > 0 and tflops else "",
        *(format_value(row.metrics.get(metric.column), metric.unit) for metric in METRICS),
        (row.disturbance or "") if row.status == "ok" else f"{row.status}: {row.reason}",
    ]
