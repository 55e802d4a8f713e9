"""Says which of a commit's runs count, and what value they give. The history and `compare` both ask here."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high, median_low
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.causes import VERSION_COLUMNS
from perf_history.model.measurement import typical
from perf_history.model.units import SECONDS

UNKNOWN = -1  # pandas' code for a missing label

# Runs that differ in one of these are never averaged.
SETUP_COLUMNS = [*VERSION_COLUMNS, "method", "toolchain"]

Mask = NDArray[np.bool_]
Setup = tuple[int, ...]  # the codes of `SETUP_COLUMNS`


@dataclass(frozen=True, eq=False)
class Reading:
    """What one commit's ok runs under one setup give."""

    setup: Setup
    rows: Indices
    value: float
    low: float  # the two middle values
    high: float
    recency: int = 0  # higher for the one of a commit's readings that was measured last

    @property
    def versions(self) -> Setup:
        return self.setup[: len(VERSION_COLUMNS)]

    def goes_with(self, other: "Reading") -> bool:
        return same_setup(self.setup, other.setup)


def same_setup(one: Setup, other: Setup) -> bool:
    return all(ours == theirs or UNKNOWN in (ours, theirs) for ours, theirs in zip(one, other, strict=True))


@dataclass(frozen=True)
class Points:
    """One element per series and measured commit, sorted so."""

    position: Indices
    value: Floats  # the median of the ok runs under the newest setup; NaN if there is none
    low: Floats  # their two middle values
    high: Floats
    # Every attempt counts, so that measuring again always settles an alert; but not a disturbed one beside a calm one.
    runs: Indices
    row_edges: Indices  # `History.counted[row_edges[i] : row_edges[i + 1]]` are the rows behind point i
    readings: dict[int, list[Reading]]  # of the points that have several, in the order of their first runs


def codes_of(column: "pd.Series[Any]") -> Indices:
    codes: Indices = column.astype("category").cat.codes.to_numpy()
    return codes


def setups_of(rows: pd.DataFrame) -> Indices:
    """For each row, its `Setup`."""
    return np.column_stack([codes_of(rows[name]) for name in SETUP_COLUMNS])


def only_for_a_gate(rows: pd.DataFrame, among: Indices) -> Mask:
    """A gate runs a pull request's suite, and what fails in it is measured again by `run`.

    So its row counts only if it is ok, and if another command's row with the same number in `among` has its version.
    """
    from_gate: Mask = (rows["origin"] == "gate").to_numpy()
    if not from_gate.any():
        return from_gate

    def shares(column: str, others: Mask) -> Mask:
        versions = codes_of(rows[column]).astype(np.intp) + 1
        suite = among * (versions.max() + 1) + versions
        return np.isin(suite, suite[others])

    # Plain asv and earlier releases do not record the workload.
    is_known = rows["workload_version"].notna().to_numpy()
    knowing = ~from_gate & is_known
    has_workload = shares("workload_version", knowing) | ~is_known | ~np.isin(among, among[knowing])
    is_usable = shares("benchmark_version", ~from_gate) & has_workload & (rows["status"] == "ok").to_numpy()
    only_for_gate: Mask = from_gate & ~is_usable
    return only_for_gate


def are_notes(rows: pd.DataFrame) -> Mask:
    """The rows that are stored for what they say about an alert. They are no part of a commit's value."""
    notes: Mask = (rows["verification"].notna() | rows["acceptance"].notna()).to_numpy()
    return notes


def meaningless(rows: pd.DataFrame) -> Mask:
    """A time of zero or less is a fault of the timer, never an improvement."""
    is_number = np.isfinite(rows["value"]) & ((rows["value"] > 0) | (rows["unit"] != SECONDS))
    meaningless: Mask = ((rows["status"] == "ok") & ~is_number).to_numpy()
    return meaningless


def points_from(rows: pd.DataFrame, counts: Mask, series_of: Indices, position: Indices) -> tuple[Indices, Points]:
    """The numbers of the rows behind the points, by series, position and time of measurement; and the points."""
    counts = counts & ~meaningless(rows) & ~are_notes(rows)
    order = np.flatnonzero(counts)
    point_of = series_of[order] * (position.max(initial=0) + 1) + position[order]
    if (from_gate := (rows["origin"] == "gate").to_numpy()[order]).any():
        is_foreign = only_for_a_gate(rows[["origin", "status", *VERSION_COLUMNS]].iloc[order], point_of)
        stays = ~(is_foreign & np.isin(point_of, point_of[~from_gate]))
        order, point_of = order[stays], point_of[stays]
    sorting = np.lexsort((rows["measured_at"].dt.tz_localize(None).to_numpy()[order].view(np.int64), point_of))
    order, point_of = order[sorting], point_of[sorting]
    edges = edges_of(point_of)
    runs = np.diff(edges)
    point = np.repeat(np.arange(len(runs)), runs)
    is_ok = (rows["status"] == "ok").to_numpy()[order]
    values = np.where(is_ok, rows["value"].to_numpy()[order], np.nan)
    single = values[edges[:-1]]
    middles = {name: single.copy() if len(runs) < len(order) else single for name in ("value", "low", "high")}
    readings: dict[int, list[Reading]] = {}
    counts = np.ones(len(order), dtype=bool)

    # Nearly every point has one row, and needs none of this.
    if len(repeated := np.flatnonzero(runs[point] > 1)):
        group = point[repeated]

        def agrees(column: str, among: Mask) -> Mask:
            codes = pd.Series(codes_of(rows[column])[order[repeated]])
            known = codes.where(among & (codes != UNKNOWN)).groupby(group)
            # A run that does not record it goes with the next one that does.
            own = known.bfill()
            agreeing: Mask = among & (own.isna() | (own == known.transform("last"))).to_numpy()
            return agreeing

        current = agrees("workload_version", agrees("benchmark_version", np.ones(len(repeated), dtype=bool)))
        ok = current & is_ok[repeated]
        # A run on a busy or throttled card counts only until there is a calm one.
        disturbed = codes_of(rows["disturbance"])[order[repeated]] != UNKNOWN
        replaced = disturbed & np.isin(group, group[ok & ~disturbed])
        ok &= ~replaced
        runs = runs - np.bincount(group[replaced], minlength=len(runs))
        # A success under the old toolchain does not stand in for a failure under the new one.
        tried = agrees("method", agrees("toolchain", ok | (current & ~disturbed)))
        newest = tried & ok
        has_ok, has_value = (np.isin(group, group[among]) for among in (ok, newest))
        counts[repeated] = np.where(has_value, newest, np.where(has_ok, tried, current))
        by_point = pd.Series(values[repeated]).where(newest).groupby(group)
        several = np.unique(group)
        middles["value"][several] = by_point.median()
        middles["low"][several] = by_point.quantile(0.5, interpolation="lower")
        middles["high"][several] = by_point.quantile(0.5, interpolation="higher")

        superseded = is_ok[repeated] & ~newest & ~disturbed & has_value
        if superseded.any():
            chosen = np.flatnonzero((superseded | newest) & np.isin(group, group[superseded]))
            setups, numbers = setups_of(rows), order[repeated][chosen]
            for start, stop in pairwise(edges_of(group[chosen]).tolist()):
                own = numbers[start:stop]
                readings[int(group[chosen[start]])] = _readings(own, setups[own], values[repeated[chosen[start:stop]]])

    return order[counts], Points(
        position=position[order[edges[:-1]]], runs=runs, row_edges=edges_of(point[counts]), readings=readings, **middles
    )


def _readings(rows: Indices, setups: Indices, values: Floats) -> list[Reading]:
    def known_of(numbers: list[int]) -> Setup:
        return tuple(setups[numbers].max(axis=0).tolist())

    members: list[list[int]] = []
    for number in range(len(rows)):
        if fitting := [numbers for numbers in members if same_setup(known_of(numbers), known_of([number]))]:
            fitting[-1].append(number)
        else:
            members.append([number])
    readings = []
    for numbers in members:
        setup, own = known_of(numbers), values[numbers].tolist()
        readings.append(Reading(setup, rows[numbers], typical(own), median_low(own), median_high(own), numbers[-1]))
    return readings


def like_for_like(base: pd.DataFrame, head: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two commits' rows. Where a case ran well under one setup at both, only those of the newest such setup stay."""
    case, keys = ["benchmark", "params"], ["benchmark", "params", *SETUP_COLUMNS]
    sides = [rows[[*keys, "status", "disturbance", "measured_at"]].sort_values("measured_at") for rows in (base, head)]
    calm = [rows[(rows["status"] == "ok") & rows["disturbance"].isna()] for rows in sides]
    shared = calm[1].merge(calm[0][keys].drop_duplicates()).drop_duplicates(case, keep="last")[keys]
    # An older success must not stand in for a failure under the newest setup.
    numbers = head.groupby(case, observed=True).ngroup().to_numpy()
    counted, points = points_from(head, np.ones(len(head), dtype=bool), numbers, np.zeros_like(numbers))
    shared = shared.merge(head[case].iloc[counted[points.row_edges[:-1][np.isfinite(points.value)]]])

    def narrowed(rows: pd.DataFrame) -> pd.DataFrame:
        has_shared, is_shared = (
            (rows[on].merge(shared[on], how="left", indicator=True)["_merge"] == "both").to_numpy()
            for on in (case, keys)
        )
        kept: pd.DataFrame = rows[is_shared | ~has_shared]
        return kept

    return narrowed(base), narrowed(head)


def edges_of(sorted_keys: Indices) -> Indices:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.append(np.flatnonzero(np.diff(sorted_keys, prepend=-1)), len(sorted_keys))
