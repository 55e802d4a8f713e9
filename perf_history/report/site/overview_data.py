"""The catalog: all that the first page shows, and all that it loads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from perf_history.analysis.ceilings import Shares, ceiling_shares, peak_shares
from perf_history.analysis.history.absence.runners import Runner
from perf_history.analysis.history.absence.unreported import RECENT_COMMITS
from perf_history.analysis.history.points import Mask
from perf_history.analysis.history.series import Series
from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.case import SeriesKey
from perf_history.model.metrics import METRICS, RATES, Metric
from perf_history.report.site import packing
from perf_history.report.site.alert_data import alert_summary
from perf_history.report.site.contents import BenchmarkView, Contents, case_label
from perf_history.report.site.headline import Headline, current_sensitivities, failing_series, failure_accepted_because
from perf_history.report.site.packing import Document
from perf_history.system.commits import short
from perf_history.system.text import first_line

# The first page stays small whatever the store holds.
_MOST_ALERTS = 6
_MOST_FAILING = 100
_SPARK_HEIGHT = 99
_ACTIVE = ("open", "unconfirmed")
# A sparkline spans at least this share of its value, so that noise looks flat.
_LEAST_SPARK_RANGE = 0.1


class _Recent(NamedTuple):
    """The cases that have a value at a view's recent commits, with a row of values for each."""

    series: list[Series]
    values: Floats
    is_measured: Mask  # for each commit, whether any case has a value there


def catalog_document(contents: Contents, status: Headline, runners: Mapping[tuple[str, str], Runner]) -> Document:
    """`runners` tells of all branches."""
    failing = failing_series(contents)
    failing_keys = {series.key for series in failing}
    accepted_keys = {series.key for series in failing if failure_accepted_because(contents, series)}
    failing.sort(key=lambda series: series.key in accepted_keys)
    unreported_keys = {one.series.key for one in contents.unreported}
    visible = sorted(one.least_change for one in current_sensitivities(contents))
    views = [
        {
            **_view_record(contents, view),
            "failing": sum(series.key in failing_keys for series in view.series),
            "acceptedFailing": sum(series.key in accepted_keys for series in view.series),
            "absence": _absence(contents, view, unreported_keys),
        }
        for view in contents.views
    ]
    active = [alert for alert in contents.alerts if alert.is_active]
    return {
        "status": asdict(status),
        "tracks": list(_track_records(contents, runners)),
        "sheets": packing.table(views),
        "alerts": [alert_summary(contents, alert) for alert in active[:_MOST_ALERTS]],
        "alertCount": len(contents.alerts),
        "activeCount": len(active),
        "failing": packing.table([_failing_record(contents, series) for series in failing[:_MOST_FAILING]]),
        "failingCount": len(failing),
        "metrics": [_metric_record(metric) for metric in METRICS],
        "recentCommits": RECENT_COMMITS,
        "leastChanges": [packing.rounded(visible[at], 3) for at in (len(visible) // 2, -1)] if visible else None,
    }


def _absence(contents: Contents, view: BenchmarkView, unreported: set[SeriesKey]) -> Document | None:
    """Since when the whole operator has not reported, or else those of its cases that the headline counts."""
    lagging = [contents.lagging[series.key] for series in view.series if series.key in contents.lagging]
    in_doubt = [one for one in lagging if one.series.key in unreported]
    is_whole = len(lagging) == len(view.series)
    if not (newest := max(lagging if is_whole else in_doubt, key=lambda one: one.last, default=None)):
        return None
    since = short(contents.history.timeline.entries[newest.last].hash)
    return {"since": since, "missed": newest.missed, "cases": len(in_doubt), "isWhole": is_whole}


def _metric_record(metric: Metric) -> Document:
    names = {"key": metric.site_key, "title": metric.label.capitalize(), "unit": metric.unit, "column": metric.column}
    return {**names, "higherIsBetter": metric.limits.higher_is_better}


def _track_records(contents: Contents, runners: Mapping[tuple[str, str], Runner]) -> Iterator[Document]:
    for track, here in zip(contents.tracks, contents.runners, strict=True):
        runner = runners[track.machine, track.env]
        yield {
            "machine": track.machine,
            "env": track.env,
            "series": len(track.series),
            "commits": len(track.positions),
            "newest": contents.commit(int(track.positions[-1])),
            "behind": here.behind,
            "reportedAt": runner.reported_at,
            "staleAfter": runner.stale_after,
            "mayHaveWork": runner.may_have_work,
        }


def _view_record(contents: Contents, view: BenchmarkView) -> Document:
    position = contents.history.points.position
    tails = [position[series.points][-RECENT_COMMITS - 1 :] for series in view.series]
    positions = np.unique(np.concatenate(tails))[-RECENT_COMMITS - 1 :]
    active = {
        alert.id
        for series in view.series
        for alert, case in contents.changes[series.key]
        if case.state in _ACTIVE and alert.direction != "faster"
    }
    recent = _recent(contents, view, positions)
    limits = view.series[0].limits
    ceiling, has_peak = _ceiling(contents, recent.series, peak_shares), contents.columns.has_peak(view.series[0])
    return {
        "track": view.track.number,
        "benchmark": view.benchmark,
        "unit": view.unit,
        "higherIsBetter": int(limits.higher_is_better),
        "cases": len(view.series),
        "attention": len(active),
        "retired": int(positions[-1] < view.track.positions[-RECENT_COMMITS:][0]),
        **_trend(contents, recent, limits.higher_is_better),
        "ceiling": ceiling,
        "copyCeiling": _ceiling(contents, recent.series, ceiling_shares) if has_peak else ceiling,
        "hasPeak": has_peak,
    }


def _recent(contents: Contents, view: BenchmarkView, positions: Indices) -> _Recent:
    """A gap takes the case's value before it, or else its first, so that a case coming or going is no step."""
    points = contents.history.points
    present, curves, is_measured = [], [], np.zeros(len(positions), dtype=bool)
    for series in view.series:
        is_ok = np.isfinite(points.value[series.points])
        is_calm = is_ok & ~contents.is_doubtful[series.points]
        # As for alerts, a busy card's values say little. They stand in only where there is nothing else.
        if (points.position[series.points][is_calm] >= positions[0]).any():
            is_ok = is_calm
        at, values = points.position[series.points][is_ok], points.value[series.points][is_ok]
        if len(at) and at[-1] >= positions[0]:
            nearest = np.maximum(np.searchsorted(at, positions, side="right") - 1, 0)
            present.append(series)
            curves.append(values[nearest])
            is_measured |= at[nearest] == positions
    return _Recent(present, np.array(curves), is_measured)


def _trend(contents: Contents, recent: _Recent, higher_is_better: bool) -> Document:
    if not recent.series:
        return dict.fromkeys(("latest", "range", "change", "changeTone", "worst", "worstTone", "noise", "spark"))
    values = recent.values
    is_positive = values.min() > 0
    with np.errstate(all="ignore"):
        mean = np.exp(np.log(values).mean(axis=0)) if is_positive else (values / len(values)).sum(axis=0)
        ratios = values[:, -1] / values[:, 0]
        has_change, has_several = is_positive and recent.is_measured.sum() > 1, len(values) > 1
        place = ratios.argmin() if higher_is_better else ratios.argmax()
        worst, seen = ratios[place], contents.sensitivities.get(recent.series[place].key)
        # What explains a large figure that has no alert.
        is_hidden = has_change and seen and seen.limit < (1 / worst if higher_is_better else worst) - 1 < seen.noise
        return {
            "latest": packing.rounded(mean[-1]),
            "range": [packing.rounded(f(values[:, -1]), 4) for f in (np.min, np.max)] if has_several else None,
            "change": packing.rounded(mean[-1] / mean[0]) if has_change else None,
            "changeTone": _tone(contents, recent, slice(None)) if has_change else "",
            "worst": packing.rounded(worst) if has_change and has_several else None,
            "worstTone": _tone(contents, recent, slice(place, place + 1)) if has_change else "",
            "noise": packing.rounded(seen.noise, 3) if seen and is_hidden else None,
            "spark": _spark(mean, recent.is_measured),
        }


def _tone(contents: Contents, recent: _Recent, chosen: slice) -> str:
    """As `meanTone` in the pages, but only where one of these cases has an alert in that direction."""
    series, ends = recent.series[chosen], recent.values[chosen][:, [0, -1]]
    alerted = {case.direction for one in series for _, case in contents.changes[one.key] if case.state in _ACTIVE}
    if not alerted:
        return ""
    shares = [
        max(one.limits.threshold, one.limits.min_delta / low) for one, low in zip(series, ends.min(axis=1), strict=True)
    ]
    limits = replace(series[0].limits, threshold=np.expm1(np.log1p(shares).mean()), min_delta=0)
    movement = limits.movement(*np.exp(np.log(ends).mean(axis=0)))
    return "" if movement not in alerted else "bad" if movement == "slower" else "good"


def _spark(mean: Floats, is_measured: Mask) -> list[int]:
    """Heights from 0 to 99, and -1 where no case has a value."""
    scaled = mean / (np.abs(mean).max() or 1)
    middle, extent = (scaled.max() + scaled.min()) / 2, max(np.ptp(scaled), _LEAST_SPARK_RANGE)
    heights = np.nan_to_num(_SPARK_HEIGHT * (0.5 + (scaled - middle) / extent))
    spark: list[int] = np.where(is_measured, heights.round(), -1).astype(int).tolist()
    return spark


def _ceiling(
    contents: Contents, series: list[Series], rule: Callable[[Any], Shares]
) -> tuple[float | None, str, str] | None:
    """The share of its tighter limit that the largest case reaches. Small cases show launch cost instead."""
    found = []
    for one in series:
        if shares := contents.columns.shares(one, rule):
            for index in np.flatnonzero(np.isfinite(shares.tighter))[-1:]:
                least_time = shares.tighter[index] * contents.history.points.value[one.points][index]
                found.append((least_time, shares.tighter[index], RATES[shares.limit[index]].limit, one.key.params))
    if not found:
        return None
    _, share, limit, params = max(found)
    return packing.rounded(share, 4), limit, case_label(params)[:200]


def _failing_record(contents: Contents, series: Series) -> Document:
    history = contents.history
    row = history.newest_rows[series.points.stop - 1]
    return {
        "sheet": contents.view_of[series.key].number,
        "key": series.key.params,
        "label": case_label(series.key.params),
        "status": contents.columns.text("status", row),
        "reason": first_line(contents.columns.text("reason", row) or ""),
        "acceptedBecause": failure_accepted_because(contents, series),
        "commit": contents.commit(history.points.position[series.points.stop - 1]),
    }
