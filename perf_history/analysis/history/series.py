"""Turns stored rows into series with one point per commit, in the order of the branch."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from perf_history.analysis.history.hosts import passing_hosts
from perf_history.analysis.history.points import (
    UNKNOWN,
    Mask,
    Points,
    Reading,
    are_notes,
    codes_of,
    edges_of,
    meaningless,
    only_for_a_gate,
    points_from,
    setups_of,
)
from perf_history.analysis.history.timeline import Timeline
from perf_history.analysis.history.triage import Triage
from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.case import SeriesKey
from perf_history.model.causes import CAUSE_OF_COLUMN, Difference, differences
from perf_history.model.limits import LimitRules, Limits
from perf_history.model.measurement import SERIES_COLUMNS, Measurement, combined
from perf_history.model.why.explanation import Explanation, explain

_KERNEL_TEXTS = ("kernels", "kernel_times", "source_files", "command_kernels", "command_kernel_hash")
_NUMBERS = ("value", "kernel_count", "kernel_time_s", "idle_s", "host_wait_s")
COLUMNS = (
    *SERIES_COLUMNS,
    *("run_id", "origin", "commit", "commit_date", "commit_subject", "measured_at", "full_suite"),
    *("status", "reason", "unit", "benchmark_version", "method", "kernel_hash", "toolchain", "host"),
    *("workload_version", "disturbance", "verification", "acceptance", "side_branch", "python_program"),
    *_KERNEL_TEXTS,
    *_NUMBERS,
)


@dataclass(frozen=True)
class Series:
    key: SeriesKey
    unit: str
    limits: Limits
    points: slice
    left_out: Indices  # positions at which it was measured, in runs that do not count
    python: str | None = None  # the program that measures it, if it is of a second environment


@dataclass(frozen=True)
class History:
    timeline: Timeline
    rows: pd.DataFrame  # with a `position` column, and text as categories
    is_included: Mask  # for each row: the triage file does not leave it out
    counted: Indices  # row numbers, by series, position and time of measurement
    points: Points
    series: list[Series]

    def rows_of(self, point: int) -> Indices:
        return self.counted[self.points.row_edges[point] : self.points.row_edges[point + 1]]

    def labels(self, column: str, rows: Indices) -> list[str]:
        """The text in these rows, where there is any."""
        codes, names = self._coded[column]
        return [names[code] for code in codes[rows].tolist() if code != UNKNOWN]

    def positions_of(self, series: Iterable[Series]) -> Indices:
        """The commits at which any of them was measured."""
        is_measured = np.zeros(len(self.timeline.entries), dtype=bool)
        for one in series:
            is_measured[self.points.position[one.points]] = True
        return np.flatnonzero(is_measured)

    def reading(self, point: int) -> Reading:
        """Under the point's newest setup."""
        points, setup = self.points, tuple(self.setups[self.newest_rows[point]].tolist())
        return Reading(setup, self.rows_of(point), points.value[point], points.low[point], points.high[point])

    def differences(self, before: Indices, after: Indices) -> tuple[Difference, ...]:
        """What else changed between two sets of runs."""
        base, head = self._setup_of(before), self._setup_of(after)
        return differences(base, head, self._passing_hosts if base.host != head.host else ())

    def explanation(self, before: Indices, after: Indices, direction: str) -> Explanation:
        base, head = self._setup_of(before), self._setup_of(after)
        return explain(base, head, direction, differences(base, head))

    def metric_at_points(self, column: str) -> Floats:
        """Like the value, it is the median of a point's runs."""
        readings: Floats = self.rows[column].to_numpy()[self.counted]
        if len(readings) == len(self.points.value):
            return readings
        point = np.repeat(np.arange(len(self.points.value)), np.diff(self.points.row_edges))
        return np.asarray(pd.Series(readings).groupby(point).median())

    def _setup_of(self, rows: Indices) -> Measurement:
        runs = []
        for row in rows.reshape(-1, 1):
            setup = {
                name: text for name in (*CAUSE_OF_COLUMN, *_KERNEL_TEXTS, "commit") for text in self.labels(name, row)
            }
            numbers = {name: float(own[row[0]]) for name, own in self._numbers.items() if not np.isnan(own[row[0]])}
            runs.append(Measurement.from_columns({**setup, "value": math.nan, **numbers}))
        return combined(runs)

    @cached_property
    def setups(self) -> Indices:
        return setups_of(self.rows)

    @cached_property
    def has_several_setups(self) -> Mask:
        """For each point."""
        return np.isin(np.arange(len(self.points.value)), list(self.points.readings))

    @cached_property
    def _numbers(self) -> dict[str, Floats]:
        return {name: np.asarray(self.rows[name], dtype=float) for name in _NUMBERS}

    @cached_property
    def _passing_hosts(self) -> set[str]:
        return passing_hosts(self.rows)

    @cached_property
    def newest_rows(self) -> Indices:
        """For each point, the last of its rows."""
        return self.counted[self.points.row_edges[1:] - 1]

    @cached_property
    def _coded(self) -> dict[str, tuple[Indices, list[str]]]:
        texts = self.rows.select_dtypes("category")
        return {name: (codes_of(texts[name]), texts[name].cat.categories.tolist()) for name in texts.columns}


def build_history(
    stored: pd.DataFrame, timeline: Timeline, triage: Triage, rules: LimitRules, *, of_a_branch: bool = True
) -> History:
    """`stored` holds `COLUMNS`, its text as categories."""
    rows = triage.renamed(stored)
    positions = np.array([timeline.position_of.get(name, -1) for name in rows["commit"].cat.categories], dtype=np.intp)
    rows = rows.assign(position=positions[codes_of(rows["commit"])])
    position = rows["position"].to_numpy()
    series_of = rows.groupby(SERIES_COLUMNS, observed=True, sort=False, dropna=False).ngroup().to_numpy()

    is_included = ~triage.excluded(rows)
    counts = (position >= 0) & ~(of_a_branch & only_for_a_gate(rows, series_of)) & ~meaningless(rows) & is_included
    is_left_out = ~counts & ~are_notes(rows)
    left_out = pd.Series(position[is_left_out]).groupby(series_of[is_left_out]).unique().to_dict()

    counted, points = points_from(rows, counts, series_of, position)

    history = History(timeline, rows, is_included, counted, points, [])
    for start, stop in pairwise(edges_of(series_of[history.newest_rows]).tolist()):
        newest = history.newest_rows[start:stop]
        ok_rows = newest[np.isfinite(points.value[start:stop])]
        typical = (ok_rows if len(ok_rows) else newest)[-20:]
        key = SeriesKey(*("".join(history.labels(name, newest[-1:])) for name in SERIES_COLUMNS))
        unit, method = (["", *history.labels(name, typical)][-1] for name in ("unit", "method"))
        limits = rules.for_case(key.benchmark, json.loads(key.params), unit, method)
        uncounted = np.asarray(left_out.get(series_of[newest[0]], []), dtype=np.intp)
        python = next(iter(history.labels("python_program", newest[-1:])), None)
        history.series.append(Series(key, unit, limits, slice(start, stop), uncounted, python))
    history.series.sort(key=lambda series: series.key)
    return history


def points_of(series: Iterable[Series]) -> Indices:
    return np.concatenate([np.arange(0), *(np.arange(one.points.start, one.points.stop) for one in series)])
