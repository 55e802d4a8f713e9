"""Divides a history as the site shows it: a track is one machine and environment, a view one benchmark on a track."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from perf_history.analysis.history.absence.runners import runners_of
from perf_history.analysis.history.absence.unreported import lagging_cases, unreported_cases
from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.changes import Change
from perf_history.analysis.history.disturbed import doubtful_points
from perf_history.analysis.history.sensitivity import sensitivities
from perf_history.analysis.history.series import History, Series
from perf_history.analysis.history.timeline import TimelineCommit
from perf_history.analysis.steps.noise import Indices
from perf_history.model.case import SeriesKey, describe_params
from perf_history.model.limits import Limits
from perf_history.report.site.columns import Columns
from perf_history.report.site.packing import Document
from perf_history.report.site.readings import Readings
from perf_history.system.commits import short

_LONGEST_SUBJECT = 300
_view_key = attrgetter("key.benchmark", "unit")


@dataclass(frozen=True)
class Track:
    number: int
    machine: str
    env: str
    series: list[Series]
    positions: Indices  # of the commits that it measured


@dataclass(frozen=True)
class BenchmarkView:
    """The pages' data and scripts call it a sheet."""

    number: int
    track: Track
    benchmark: str
    unit: str
    series: list[Series]


class Contents:
    """A history and its alerts, with the look-ups that several pages need."""

    def __init__(self, history: History, alerts: Sequence[Alert], round_spreads: Mapping[SeriesKey, float]) -> None:
        self.history, self.columns, self.readings = history, Columns(history), Readings(history)
        self.alerts = by_urgency(alerts)
        self.is_doubtful = doubtful_points(history)
        self.sensitivities = sensitivities(history, round_spreads, self.is_doubtful)
        self.lagging = {one.series.key: one for one in lagging_cases(history)}
        self.unreported = unreported_cases(history, alerts, self.lagging.values())
        self.tracks, self.runners = tracks_of(history), runners_of(history)
        self.views: list[BenchmarkView] = []
        for track in self.tracks:
            for (benchmark, unit), members in groupby(sorted(track.series, key=_view_key), _view_key):
                self.views.append(BenchmarkView(len(self.views), track, benchmark, unit, list(members)))
        self.view_of = {series.key: view for view in self.views for series in view.series}
        self.changes: dict[SeriesKey, list[tuple[Alert, Change]]] = defaultdict(list)
        for alert in self.alerts:
            for case in alert.cases:
                self.changes[case.key].append((alert, case))

    def commit(self, position: int) -> Document:
        return commit_document(self.history.timeline.entries[position], position)


def by_urgency(alerts: Sequence[Alert]) -> list[Alert]:
    """What needs attention comes first, and the newest within that."""
    return sorted(alerts, key=lambda one: (not one.is_active, one.direction == "faster", one.state != "open"))


def tracks_of(history: History) -> list[Track]:
    tracks: list[Track] = []
    for (machine, env), members in groupby(history.series, lambda series: series.key[:2]):
        series = list(members)
        tracks.append(Track(len(tracks), machine, env, series, history.positions_of(series)))
    return tracks


def owners_of(series: Sequence[Series]) -> Indices:
    """For each of `points_of(series)`, the number of its series among them."""
    return np.repeat(np.arange(len(series), dtype=np.int32), [one.points.stop - one.points.start for one in series])


def case_label(params: str) -> str:
    return describe_params(json.loads(params))


def commit_document(entry: TimelineCommit, position: int) -> Document:
    return {
        "position": int(position),
        "hash": entry.hash,
        "short": short(entry.hash),
        "date": int(entry.date.timestamp()) if entry.date else None,
        "subject": entry.subject[:_LONGEST_SUBJECT],
    }


def limits_document(limits: Limits) -> Document:
    return {"higherIsBetter": int(limits.higher_is_better), "threshold": limits.threshold, "minDelta": limits.min_delta}
