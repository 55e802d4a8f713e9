"""The numbers behind the site's charts. A sheet holds one benchmark on one machine, and loads when it is opened."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from perf_history.analysis.history import History, Series, codes_of
from perf_history.analysis.noise import Floats, Indices
from perf_history.limits import SECONDS

_NUMBERS = ("ceiling_gbs", "flops", "host_cost_s", "peak_memory_bytes")
_TEXTS = ("status", "reason", "run_id", "benchmark_version", "method", "kernel_hash", "toolchain", "host", "conditions")
MORE_COLUMNS = (*_NUMBERS, "bytes_moved", "conditions")
_COMMITS_ON_A_CARD = 150


@dataclass(frozen=True)
class Sheet:
    number: int
    machine: str
    env: str
    benchmark: str
    unit: str
    series: list[Series]


def sheets_of(history: History) -> Iterator[Sheet]:
    def key(series: Series) -> tuple[str, str, str, str]:
        return (*series.key[:3], series.unit)

    for number, (names, members) in enumerate(groupby(sorted(history.series, key=key), key)):
        yield Sheet(number, *names, list(members))


def sheet_document(history: History, sheet: Sheet) -> dict[str, Any]:
    """Columns over the points of all of the sheet's series, one series after the other."""
    points = _points_of(sheet.series)
    rows = history.newest_rows[points]
    numbers = {
        "position": history.points.position[points],
        "value": history.points.value[points],
        "bytes_moved": np.concatenate([_bytes_moved(history, series) for series in sheet.series]),
        **{name: history.rows[name].to_numpy()[rows] for name in _NUMBERS},
    }
    has_several_rows = history.points.row_edges[points + 1] - history.points.row_edges[points] > 1
    return {
        "series": [{"params": series.key.params, "length": _length(series)} for series in sheet.series],
        "numbers": {name: _packed(column) for name, column in numbers.items()},
        "texts": {name: _packed_text(history.rows[name], rows) for name in _TEXTS},
        "runs": {index: _runs(history, points[index]) for index in np.flatnonzero(has_several_rows).tolist()},
    }


def sheet_summary(history: History, sheet: Sheet) -> dict[str, Any]:
    """What the overview shows of a sheet."""
    newest = np.array([series.points.stop - 1 for series in sheet.series])
    statuses = history.labels("status", history.newest_rows[newest])
    positions, trend = _trend(history, sheet.series)
    return {
        "number": sheet.number,
        "machine": sheet.machine,
        "env": sheet.env,
        "benchmark": sheet.benchmark,
        "unit": sheet.unit,
        "higherIsBetter": sheet.series[0].limits.higher_is_better,
        "cases": len(sheet.series),
        "failing": sum(status in ("failed", "wrong") for status in statuses),
        "positions": positions.tolist(),
        "trend": _packed(trend),
    }


def script(function: str, *arguments: Mapping[str, Any] | int) -> str:
    """Data as a call, because a page opened from a file may load scripts but not fetch JSON."""
    text = ",".join(json.dumps(argument, separators=(",", ":"), allow_nan=False) for argument in arguments)
    return f"{function}({text});\n".replace("<", "\\u003c")


def _length(series: Series) -> int:
    return int(series.points.stop - series.points.start)


def _points_of(series: Sequence[Series]) -> Indices:
    return np.concatenate([np.arange(one.points.start, one.points.stop) for one in series])


def _bytes_moved(history: History, series: Series) -> Floats:
    """Plain asv records no bytes; those of the same case at the same benchmark version hold for it too."""
    rows = history.newest_rows[series.points]
    moved: Floats = history.rows["bytes_moved"].to_numpy()[rows]
    if series.unit != SECONDS:
        return np.full(len(rows), np.nan)
    every_row = history.counted[
        history.points.row_edges[series.points.start] : history.points.row_edges[series.points.stop]
    ]
    recorded = history.rows["bytes_moved"].to_numpy()[every_row]
    if np.isfinite(moved).all() or np.isnan(recorded).all():
        return moved
    versions = codes_of(history.rows["benchmark_version"])
    of_version = pd.Series(recorded).groupby(versions[every_row]).last()
    return np.where(np.isnan(moved), of_version.reindex(versions[rows]).to_numpy(), moved)


def _trend(history: History, series: Sequence[Series]) -> tuple[Indices, Floats]:
    """The geometric mean of the cases at the newest commits. A gap takes its neighbours' value, and so is no step."""
    position, value = history.points.position, history.points.value
    positions = np.unique(np.concatenate([position[one.points][-_COMMITS_ON_A_CARD:] for one in series]))
    positions = positions[-_COMMITS_ON_A_CARD:]
    curves, is_measured = [], np.zeros(len(positions), dtype=bool)
    for one in series:
        is_ok = np.isfinite(value[one.points])
        if is_ok.any():
            curves.append(np.interp(positions, position[one.points][is_ok], value[one.points][is_ok]))
            is_measured |= np.isin(positions, position[one.points][is_ok][-_COMMITS_ON_A_CARD:])
    if not curves:
        return positions, np.full(len(positions), np.nan)
    mean = np.exp(np.log(curves).mean(axis=0)) if np.min(curves) > 0 else np.mean(curves, axis=0)
    return positions, np.where(is_measured, mean, np.nan)


def _runs(history: History, point: int) -> list[tuple[str, float | None]]:
    rows = history.rows_of(point)
    values = [value if np.isfinite(value) else None for value in history.rows["value"].to_numpy()[rows].tolist()]
    return list(zip(history.labels("run_id", rows), values, strict=False))


def _packed(column: Floats | Indices) -> str | float | None:
    """None if it is empty, a number if it is constant, and else little-endian float32 in base64."""
    if np.isnan(column).all():
        return None
    if np.isfinite(column[0]) and (column == column[0]).all():
        return float(column[0])
    with np.errstate(over="ignore"):
        return base64.b64encode(column.astype("<f4").tobytes()).decode()


def _packed_text(column: "pd.Series[str]", rows: Indices) -> dict[str, Any]:
    local_codes, codes = pd.factorize(codes_of(column)[rows])
    names = column.cat.categories[codes[codes >= 0]].tolist()
    for unknown in np.flatnonzero(codes < 0):
        names.insert(unknown, None)
    return {"names": names, "codes": _packed(local_codes)}
