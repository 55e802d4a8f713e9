"""Says what is no longer measured."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import groupby

import numpy as np

from perf_history.analysis.history.series import History, Series
from perf_history.model.case import SeriesKey

# Commits that a machine has measured since it last measured a series.
_SERIES_RETIRED_AFTER = 5
_MACHINE_RETIRED_AFTER = timedelta(days=30)


def retired_series(history: History) -> set[SeriesKey]:
    """The series that their machine has stopped measuring. Nothing will ever settle a doubt about their last point."""
    retired = set()
    for _, members in groupby(history.series, lambda series: series.key.machine):
        newest = {series.key: history.points.position[series.points][-_SERIES_RETIRED_AFTER:] for series in members}
        cutoff = np.unique(np.concatenate(list(newest.values())))[-_SERIES_RETIRED_AFTER:][0]
        retired |= {key for key, positions in newest.items() if positions[-1] < cutoff}
    return retired


def retired_machines(history: History, series: Iterable[Series]) -> set[tuple[str, str]]:
    """Each machine and environment of `series` whose newest commit is much older than another's."""
    dates: dict[tuple[str, str], datetime] = {}
    for one in series:
        if date := history.timeline.entries[history.points.position[one.points.stop - 1]].date:
            track = one.key.machine, one.key.env
            dates[track] = max(date, dates.get(track, date))
    return {track for track, date in dates.items() if max(dates.values()) - date > _MACHINE_RETIRED_AFTER}
