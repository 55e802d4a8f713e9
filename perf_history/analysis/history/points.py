"""Says which of a commit's runs count, and what value they give. The history and `compare` both ask here."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.units import SECONDS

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


def codes_of(column: "pd.Series[Any]") -> Indices:
    codes: Indices = column.astype("category").cat.codes.to_numpy()
    return codes


def meaningless(rows: pd.DataFrame) -> Mask:
    """A time of zero or less is a fault of the timer, never an improvement."""
    is_number = np.isfinite(rows["value"]) & ((rows["value"] > 0) | (rows["unit"] != SECONDS))
    meaningless: Mask = ((rows["status"] == "ok") & ~is_number).to_numpy()
    return meaningless


def points_from(rows: pd.DataFrame, counts: Mask, series_of: Indices, position: Indices) -> tuple[Indices, Points]:
    """The numbers of the rows behind the points, by series, position and time of measurement; and the points."""
    order = np.flatnonzero(counts & ~meaningless(rows))
    point_of = series_of[order] * (position.max(initial=0) + 1) + position[order]
    sorting = np.lexsort((rows["measured_at"].dt.tz_localize(None).to_numpy()[order].view(np.int64), point_of))
    order, point_of = order[sorting], point_of[sorting]
    edges = edges_of(point_of)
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

    return order[counts], Points(
        position=position[order[edges[:-1]]], runs=runs, row_edges=edges_of(point[counts]), **middles
    )


def edges_of(sorted_keys: Indices) -> Indices:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.append(np.flatnonzero(np.diff(sorted_keys, prepend=-1)), len(sorted_keys))
