"""The data of an operator's page: every point of one view."""

from collections import defaultdict

import numpy as np

from perf_history.analysis.history.bands import noise_bands
from perf_history.analysis.history.points import UNKNOWN
from perf_history.analysis.history.series import Series, points_of
from perf_history.analysis.steps.noise import Indices
from perf_history.model.case import label_value
from perf_history.model.causes import changed_tools
from perf_history.model.metrics import CEILING_COLUMNS, METRICS
from perf_history.report.site import packing
from perf_history.report.site.alert_data import alert_summary
from perf_history.report.site.columns import TEXTS
from perf_history.report.site.contents import BenchmarkView, Contents, limits_document, owners_of
from perf_history.report.site.kernel_data import kernel_columns
from perf_history.report.site.packing import Document
from perf_history.report.site.peer_data import peer_documents
from perf_history.system.commits import short

_SETUP_NAMES = {"method": "timing method", "benchmark_version": "benchmark version", "workload_version": "workload"}


def view_document(contents: Contents, view: BenchmarkView, kernel_files: dict[str, str]) -> Document:
    """Its columns run over the points of all series, one series after the other."""
    history, columns = contents.history, contents.columns
    points = points_of(view.series)
    rows = history.newest_rows[points]
    packed = {
        "position": packing.indices(history.points.position[points]),
        "value": packing.numbers(history.points.value[points], exact=True),
        **{
            name: packing.texts(columns.codes[name][rows], columns.names[name]) for name in TEXTS if columns.names[name]
        },
    }
    numbers = {name: column[rows] for name, column in columns.numbers.items() if name in CEILING_COLUMNS}
    numbers |= {name: column[points] for name, column in columns.metrics.items()}
    numbers |= columns.of_spans(points)
    if works := [work for series in view.series if (work := columns.work(series))]:
        numbers |= {name: np.concatenate([work[name] for work in works]) for name in works[0]}
    shares = [one for series in view.series if (one := columns.shares(series))]
    if any(np.isfinite(one.tighter).any() for one in shares):
        packed["limit"] = packing.numbers(np.concatenate([one.limit for one in shares]))
    noisy = ["kernel_time_s", "sustained_gbs", *(metric.column for metric in METRICS if metric.is_noisy)]
    for name, column in numbers.items():
        if not np.isfinite(column).any():
            continue
        if name in CEILING_COLUMNS:
            packed[name] = packing.by_position(column, history.points.position[points])
        else:
            packed[name] = packing.numbers(column, exact=name not in noisy)

    alerts = {alert.id: alert for series in view.series for alert, _ in contents.changes[series.key]}
    kernels = packed.get("kernel_hash", {}).get("names", [])
    has_several_runs = np.diff(history.points.row_edges[[points, points + 1]], axis=0)[0] > 1
    peers, peer_columns = peer_documents(contents, points, owners_of(view.series))
    return {
        "series": [_series_document(contents, series) for series in view.series],
        "columns": packed | peer_columns | kernel_columns(contents, points),
        **({"peers": peers} if peers else {}),
        "runs": {index: _runs(contents, points[index]) for index in np.flatnonzero(has_several_runs).tolist()},
        "readings": contents.readings.of(points, columns.text),
        "setupChanges": _setup_changes(contents, view, points),
        "alerts": [alert_summary(contents, alert) for alert in alerts.values()],
        "kernelFiles": [(name, kernel_files[name]) for name in kernels if name in kernel_files],
    }


def _series_document(contents: Contents, series: Series) -> Document:
    points, changes = contents.history.points, contents.changes[series.key]
    bands = noise_bands(points.position[series.points], points.value[series.points], (case for _, case in changes))
    return {
        "key": series.key.params,
        "params": [(name, label_value(value)) for name, value in series.key.case.decoded_params().items()],
        "limits": limits_document(series.limits),
        "length": int(series.points.stop - series.points.start),
        "bands": [band for band in bands if np.isfinite(band.high - band.low)],
        "changes": [
            {
                "alert": alert.id,
                "previous": case.span.previous,
                "position": case.span.last,
                "direction": case.direction,
                "state": case.state,
                "before": packing.rounded(case.before),
                "ratio": packing.rounded(case.ratio),
            }
            for alert, case in changes
        ],
    }


def _runs(contents: Contents, point: int) -> list[tuple[float | None, str | None, str | None]]:
    columns = contents.columns
    return [
        (packing.rounded(columns.values[row], 7), columns.text("run_id", row), columns.text("card", row))
        for row in contents.history.rows_of(point).tolist()
    ]


def _setup_changes(contents: Contents, view: BenchmarkView, points: Indices) -> list[tuple[int, list[str]]]:
    """The commits at which a case was first measured with another toolchain, timing method or benchmark version."""
    history, columns = contents.history, contents.columns
    owner = owners_of(view.series)
    # The mark stands where the plotted values change their setup.
    first_rows = history.counted[history.points.row_edges[points]]
    found: dict[int, dict[str, None]] = defaultdict(dict)
    for column in ("toolchain", *_SETUP_NAMES):
        if len(names := columns.names[column]) < 2:
            continue
        codes = columns.codes[column][first_rows]
        known = np.flatnonzero(codes != UNKNOWN)
        changed = np.flatnonzero((np.diff(codes[known]) != 0) & (np.diff(owner[known]) == 0))
        old, new = known[changed], known[changed + 1]
        places = np.stack([history.points.position[points[new]], codes[old], codes[new]], axis=1)
        for position, before, after in np.unique(places, axis=0).tolist():
            found[position] |= dict.fromkeys(_sentences(column, names[before], names[after]))
    return [(position, list(found[position])) for position in sorted(found)]


def _sentences(column: str, old: str, new: str) -> list[str]:
    if column in _SETUP_NAMES:
        return [f"{_SETUP_NAMES[column]} {short(old)} → {short(new)}"]
    return [f"{tool.subject} {tool.old} → {tool.new}" for tool in changed_tools(old, new)]
