"""Says which points are in doubt because their card was busy or throttling."""

from datetime import timedelta

import numpy as np

from perf_history.analysis.history.points import UNKNOWN, Mask, codes_of
from perf_history.analysis.history.series import History

# Where a card is never calm, that is its normal state, and leaving its points out would hide every regression.
# Both must hold: one night's run may measure dozens of commits.
_NORMAL_AFTER = timedelta(days=7)
_NORMAL_AFTER_POINTS = 5


def doubtful_points(history: History) -> Mask:
    """For each point, whether alerts pass over it."""
    doubtful: Mask = codes_of(history.rows["disturbance"])[history.newest_rows] != UNKNOWN
    for series in history.series:
        own = doubtful[series.points]
        if own.any():
            for start, stop in np.flatnonzero(np.diff(own, prepend=False, append=False)).reshape(-1, 2):
                if stop - start >= _NORMAL_AFTER_POINTS:
                    times = history.rows["measured_at"].iloc[history.newest_rows[series.points][start:stop]]
                    own[start:stop] = not times.max() - times.min() >= _NORMAL_AFTER
    return doubtful


def unjudged_warnings(history: History) -> list[str]:
    """Without this, a night on a busy card would read as a night without regressions."""
    doubtful = doubtful_points(history)
    newest = [point for series in history.series if doubtful[point := series.points.stop - 1]]
    if not newest:
        return []
    reason = history.labels("disturbance", history.newest_rows[newest])[0]
    return [f"The newest point of {len(newest)} series is left out of alerts, because {reason}."]
