"""Turns stored rows into series with one point per commit, in the order of the branch."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perf_history.analysis.history.timeline import Timeline
from perf_history.analysis.history.triage import SeriesKey, Triage
from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.limits import SECONDS, LimitRules, Limits
from perf_history.store.schema import SERIES_COLUMNS

COLUMNS = (
    *SERIES_COLUMNS,
    *("run_id", "origin", "commit", "commit_date", "commit_subject", "measured_at", "full_suite"),
    *("status", "reason", "unit", "value", "benchmark_version", "method", "kernel_hash", "toolchain", "host"),
    "disturbance",
)
UNKNOWN = -1  # pandas' code for a missing label

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Points:
    """One element per series and measured commit, sorted so."""

    position: Indices
    value: Floats  # the median of the ok runs at the newest benchmark version; NaN if there is none
    # The median, and the two middle values, of those among them that share the first one's toolchain and method:
    # measuring an old commit again after an upgrade must not move the upgrade's step to that commit.
    steady: Floats
    low: Floats
    high: Floats
    # Every attempt counts, so that measuring again always settles an alert; but not a disturbed one beside a calm one.
    runs: Indices
    row_edges: Indices  # `History.counted[row_edges[i] : row_edges[i + 1]]` are the rows behind point i


@dataclass(frozen=True)
class Series:
    key: SeriesKey
    unit: str
    limits: Limits
    points: slice
    left_out: Indices  # positions at which it was measured, in runs that do not count


@dataclass(frozen=True)
class History:
    timeline: Timeline
    rows: pd.DataFrame  # with a `position` column, and text as categories
    counted: Indices  # row numbers, by series, position and time of measurement
    points: Points
    series: list[Series]

    def rows_of(self, point: int) -> Indices:
        return self.counted[self.points.row_edges[point] : self.points.row_edges[point + 1]]

    def labels(self, column: str, rows: Indices) -> list[str]:
        """The text in these rows, where there is any."""
        codes, names = self._coded[column]
        return [names[code] for code in codes[rows].tolist() if code != UNKNOWN]

    @cached_property
    def newest_rows(self) -> Indices:
        """For each point, the last of its rows."""
        return self.counted[self.points.row_edges[1:] - 1]

    @cached_property
    def _coded(self) -> dict[str, tuple[Indices, list[str]]]:
        texts = self.rows.select_dtypes("category")
        return {name: (codes_of(texts[name]), texts[name].cat.categories.tolist()) for name in texts.columns}


def codes_of(column: "pd.Series[Any]") -> Indices:
    codes: Indices = column.cat.codes.to_numpy()
    return codes


def build_history(stored: pd.DataFrame, timeline: Timeline, triage: Triage, rules: LimitRules) -> History:
    """`stored` holds `COLUMNS`, its text as categories."""
    rows = triage.renamed(stored)
    positions = np.array([timeline.position_of.get(name, -1) for name in rows["commit"].cat.categories], dtype=np.intp)
    rows = rows.assign(position=positions[codes_of(rows["commit"])])
    position = rows["position"].to_numpy()
    series_of = rows.groupby(SERIES_COLUMNS, observed=True, sort=False, dropna=False).ngroup().to_numpy()

    counts = (position >= 0) & ~_only_for_a_gate(rows, series_of) & ~_meaningless(rows)
    for exclusion in triage.exclusions:
        counts &= ~triage.excluded_by(exclusion, rows)
    left_out = pd.Series(position[~counts]).groupby(series_of[~counts]).unique().to_dict()

    order = np.flatnonzero(counts)
    point_of = series_of[order] * len(timeline.entries) + position[order]
    sorting = np.lexsort((rows["measured_at"].dt.tz_localize(None).to_numpy()[order].view(np.int64), point_of))
    counted, points = _points(rows, order[sorting], point_of[sorting])

    history = History(timeline, rows, counted, points, [])
    for start, stop in pairwise(_edges(series_of[history.newest_rows]).tolist()):
        newest = history.newest_rows[start:stop]
        ok_rows = newest[np.isfinite(points.value[start:stop])]
        typical = (ok_rows if len(ok_rows) else newest)[-20:]
        key = SeriesKey(*("".join(history.labels(name, newest[-1:])) for name in SERIES_COLUMNS))
        unit, method = (["", *history.labels(name, typical)][-1] for name in ("unit", "method"))
        limits = rules.for_case(key.benchmark, json.loads(key.params), unit, method)
        uncounted = np.asarray(left_out.get(series_of[newest[0]], []), dtype=np.intp)
        history.series.append(Series(key, unit, limits, slice(start, stop), uncounted))
    history.series.sort(key=lambda series: series.key)
    return history


def _only_for_a_gate(rows: pd.DataFrame, series_of: Indices) -> Mask:
    """A gate runs a pull request's suite on a commit of the branch. Only what the branch's own suite has too counts."""
    from_gate: Mask = (rows["origin"] == "gate").to_numpy()
    if not from_gate.any():
        return from_gate
    versions = rows["benchmark_version"]
    suite = series_of * (len(versions.cat.categories) + 1) + codes_of(versions) + 1
    only_for_gate: Mask = from_gate & ~(np.isin(suite, suite[~from_gate]) & (rows["status"] == "ok").to_numpy())
    return only_for_gate


def _meaningless(rows: pd.DataFrame) -> Mask:
    """A time of zero or less is a fault of the timer, never an improvement."""
    is_number = np.isfinite(rows["value"]) & ((rows["value"] > 0) | (rows["unit"] != SECONDS))
    meaningless: Mask = ((rows["status"] == "ok") & ~is_number).to_numpy()
    return meaningless


def _points(rows: pd.DataFrame, order: Indices, point_of: Indices) -> tuple[Indices, Points]:
    edges = _edges(point_of)
    runs = np.diff(edges)
    point = np.repeat(np.arange(len(runs)), runs)
    is_ok = (rows["status"] == "ok").to_numpy()[order]
    values = np.where(is_ok, rows["value"].to_numpy()[order], np.nan)
    single = values[edges[:-1]]
    middles = {name: single.copy() if len(runs) < len(order) else single for name in ("value", "steady", "low", "high")}
    counts = np.ones(len(order), dtype=bool)

    # Nearly every point has one row, and needs none of this.
    if len(repeated := np.flatnonzero(runs[point] > 1)):
        group = point[repeated]

        def agrees(column: str, which: Literal["first", "last"], among: Mask) -> Mask:
            codes = pd.Series(codes_of(rows[column])[order[repeated]])
            reference = codes.where(among & (codes != UNKNOWN)).groupby(group).transform(which)
            agreeing: Mask = among & ((codes == UNKNOWN) | (codes == reference)).to_numpy()
            return agreeing

        current = agrees("benchmark_version", "last", np.ones(len(repeated), dtype=bool))
        ok = current & is_ok[repeated]
        # A run on a busy or throttled card counts only until there is a calm one.
        disturbed = codes_of(rows["disturbance"])[order[repeated]] != UNKNOWN
        replaced = disturbed & np.isin(group, group[ok & ~disturbed])
        ok &= ~replaced
        runs = runs - np.bincount(group[replaced], minlength=len(runs))
        counts[repeated] = ok | (current & ~np.isin(group, group[ok]))
        steady = agrees("method", "first", agrees("toolchain", "first", ok))
        by_point = {
            name: pd.Series(values[repeated]).where(mask).groupby(group)
            for name, mask in (("ok", ok), ("steady", steady))
        }
        several = np.unique(group)
        middles["value"][several] = by_point["ok"].median()
        middles["steady"][several] = by_point["steady"].median()
        middles["low"][several] = by_point["steady"].quantile(0.5, interpolation="lower")
        middles["high"][several] = by_point["steady"].quantile(0.5, interpolation="higher")

    position = rows["position"].to_numpy()[order[edges[:-1]]]
    return order[counts], Points(position=position, runs=runs, row_edges=_edges(point[counts]), **middles)


def _edges(sorted_keys: Indices) -> Indices:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.append(np.flatnonzero(np.diff(sorted_keys, prepend=-1)), len(sorted_keys))
