"""Finds where a case began to fail, or vanished."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perf_history.analysis.history.changes import Change, Span
from perf_history.analysis.history.disturbed import doubtful_points
from perf_history.analysis.history.points import Mask
from perf_history.analysis.history.series import History, Series
from perf_history.analysis.steps.noise import Indices
from perf_history.model.measurement import BROKEN

ABSENT_REASON = "no longer in the suite"
_ABSENT = -1  # in place of a point


def outages(history: History) -> Iterator[Change]:
    full_runs = _full_runs(history)
    # Another user of the card can starve a case of memory or time. A value, however doubtful, shows that it runs.
    is_excused = doubtful_points(history) & np.isnan(history.points.value)
    for series in history.series:
        absent = _absences(history, series, full_runs.get(series.key[:2]))
        if len(absent) or np.isnan(history.points.value[series.points]).any():
            yield from _outages_of(history, series, absent, is_excused)


def _full_runs(history: History) -> dict[tuple[str, ...], "pd.Series[pd.Timestamp]"]:
    """For each machine and environment, the positions at which the whole suite ran, and when it last did."""
    full = history.counted[history.rows["full_suite"].to_numpy(dtype=bool, na_value=False)[history.counted]]
    rows = history.rows[["machine", "env", "origin", "position", "measured_at"]].iloc[full]
    tracks = rows[rows["origin"] != "gate"].groupby(["machine", "env"], observed=True)
    return {tuple(map(str, track)): group.groupby("position")["measured_at"].max() for track, group in tracks}


def _absences(history: History, series: Series, full_runs: "pd.Series[pd.Timestamp] | None") -> Indices:
    if full_runs is None:
        return np.array([], dtype=np.intp)
    present, covered = history.points.position[series.points], full_runs.index.to_numpy()
    is_absent = (covered > present[0]) & ~np.isin(covered, present) & ~np.isin(covered, series.left_out)
    if is_absent.any():
        # A new case that was measured on old commits is not missing from the runs that came before it existed.
        first_measured = history.rows["measured_at"].iloc[history.newest_rows[series.points]].min()
        is_absent &= ~(full_runs < first_measured).to_numpy()
    absent: Indices = covered[is_absent]
    return absent


def _outages_of(history: History, series: Series, absent: Indices, is_excused: Mask) -> Iterator[Change]:
    present = np.arange(series.points.start, series.points.stop)[~is_excused[series.points]]
    if not len(present):
        return
    positions = np.concatenate([history.points.position[present], absent])
    points = np.concatenate([present, np.full(len(absent), _ABSENT)])
    order = np.argsort(positions)
    positions, points = positions[order], points[order]
    is_ok = (points != _ABSENT) & np.isfinite(history.points.value[points])
    ok_indices = np.flatnonzero(is_ok)
    starts = (np.flatnonzero(is_ok[:-1] & ~is_ok[1:]) + 1).tolist()

    # An operator that is wrong from its first commit was skipped before it.
    leading = history.newest_rows[points[: ok_indices[0] if len(ok_indices) else None]]
    statuses = history.labels("status", leading)
    first_failure = next((index for index, status in enumerate(statuses) if status != "skipped"), 0)
    if first_failure and _ABSENT not in points[: first_failure + 1]:
        starts.insert(0, first_failure)

    for index in starts:
        before, point = int(points[index - 1]), int(points[index])
        row = history.newest_rows[[] if point == _ABSENT else [point]]
        status = "".join(history.labels("status", row)) or ABSENT_REASON
        span = Span(int(positions[index - 1]), int(positions[index]))
        yield Change(
            series=series,
            direction="failed" if status in BROKEN else "missing",
            state="recovered" if len(ok_indices) and ok_indices[-1] > index else "open",
            span=span,
            plausible=span,
            before=float(history.points.value[before]) if is_ok[index - 1] else None,
            differences=()
            if point == _ABSENT
            else history.differences(history.rows_of(before), history.rows_of(point)),
            reason=": ".join([status, *history.labels("reason", row)]),
        )
