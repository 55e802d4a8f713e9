"""Splits a step between the setup and the code, where one commit was measured under both setups."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from perf_history.analysis.history.points import Reading
from perf_history.analysis.history.series import History, Series
from perf_history.analysis.steps.boundary import SHORTEST_LEVEL
from perf_history.analysis.steps.jumps import Jump, Trace, needed_shift
from perf_history.analysis.steps.noise import Floats, Indices, Scale, median

# In standard deviations. There is one place to test, so it is lower than a jump's.
_SEAM_BAR = 3.5
_NEIGHBOURS = 9


@dataclass(frozen=True)
class Seam:
    """Two readings of one commit: the one that goes with the commits before it, and the one for those after."""

    old: Reading
    new: Reading
    # Where they clearly differ. It starts from the level of the joined series, at the index after the commit's.
    jump: Jump | None = None
    variance: float = 0.0  # of the jump's size, as a share of one point's
    is_detour: bool = False  # a few old commits were measured again, and the series returns to its own setup


class JoinedSeries:
    """A series' usable points, less what its seams show to be the setup's doing. What moves in it is the code."""

    def __init__(self, history: History, series: Series, ok: Indices, round_spread: float | None) -> None:
        self.history, self.series, self.ok = history, series, ok
        self._arriving: dict[int, Reading] = {}
        self.seams: dict[int, Seam] = {}  # by index, in order
        points = history.points
        if points.readings:
            for index in np.flatnonzero(history.has_several_setups[ok]).tolist():
                self._choose_readings(index)
        value, low, high = points.value[ok], points.low[ok], points.high[ok]
        for index, reading in self._arriving.items():
            value[index], low[index], high[index] = reading.value, reading.low, reading.high
        self.scale = Scale(np.append(value, [seam.new.low for seam in self.seams.values()]))
        self.least_shift = self.scale.least_shift(series.limits.threshold)
        self.offsets: Floats = np.zeros(len(ok) + 1)  # what was taken out, by index
        levels, low, high = map(self.scale.forward, (value, low, high))
        self.trace = Trace(points.position[ok], levels, low, high, points.runs[ok], round_spread)
        for index in self.seams:
            self._join(index)
        self._mark_detours()

    def arriving(self, index: int) -> Reading:
        return self._arriving.get(index) or self.history.reading(int(self.ok[index]))

    def leaving(self, index: int) -> Reading:
        return self.seams[index].new if index in self.seams else self.arriving(index)

    def value(self, level: float, index: int) -> float:
        """A level of the joined series, as it is measured at this index."""
        return self.scale.back(level + float(self.offsets[index]))

    def calm_noise(self, index: int) -> float:
        """From the closest neighbours only, so that a crowd of steps does not pass for noise."""
        signal = self.trace.signal
        return max(float(signal.local_noise[index]), signal.noise_floor)

    @cached_property
    def setup_changes(self) -> list[int]:
        """The indices whose setup is not that of the point before."""
        setups = self.history.setups[self.history.newest_rows[self.ok]]
        return [index + 1 for index in np.flatnonzero(np.diff(setups, axis=0).any(axis=1)).tolist()]

    def _readings(self, index: int) -> list[Reading]:
        point = int(self.ok[index])
        return self.history.points.readings.get(point) or [self.history.reading(point)]

    def _choose_readings(self, index: int) -> None:
        """Neighbours are compared under a setup that they share.

        A new benchmark version replaces the old one as early as it can. A toolchain is kept for as long as it can be:
        measuring an old commit again after an upgrade must not move the upgrade's step to that commit.
        """
        own = self._readings(index)
        newest = max(own, key=lambda reading: reading.recency)

        def preferred(readings: list[Reading]) -> list[Reading]:
            version = max(readings, key=lambda reading: reading.recency).versions
            return [reading for reading in readings if reading.versions == version]

        fitting = [reading for reading in own if index and reading.goes_with(self.leaving(index - 1))]
        # Several versions fit a commit that records none. The first is the likeliest to be the one that it had.
        arriving = self._arriving[index] = (fitting or preferred(own))[0]
        following = self._readings(index + 1) if index + 1 < len(self.ok) else []
        shared = preferred([reading for reading in own if any(map(reading.goes_with, following))] or [newest])
        if arriving not in shared and self.history.differences(arriving.rows, shared[0].rows):
            self.seams[index] = Seam(arriving, shared[0])

    def _join(self, index: int) -> None:
        seam, trace = self.seams[index], self.trace
        readings = np.array([seam.new.value, seam.new.low, seam.new.high])
        new, low, high = (self.scale.forward(readings) - self.offsets[index]).tolist()
        needed = needed_shift(trace, index + 1, _SEAM_BAR)
        if len(self.ok) > 2 * _NEIGHBOURS:
            needed = min(needed, 2 * _SEAM_BAR * self.calm_noise(index))
        stop = min([index + _NEIGHBOURS, *(other + 1 for other in self.seams if other > index)])
        earlier = trace.levels[max(index - _NEIGHBOURS, 0) : index][::-1]
        old = float(trace.levels[index])
        if index:
            # Of two runs that disagree, one was a spike.
            old = float(np.clip(earlier[0], trace.low[index], trace.high[index]))
            if len(seam.old.rows) == 1 and abs(old - earlier[0]) > needed >= abs(new - earlier[0]):
                return  # so was this single one
        # The error of two single readings would stay in the series as a step. Neighbours that agree reduce it.
        old_company = _with_company(old, earlier, needed)
        company = _with_company(new, trace.levels[index + 1 : stop], needed)
        before, after = median(old_company), median(company)
        shift = after - before
        if abs(shift) <= needed or min((low - before) / shift, (high - before) / shift) < 0.5:
            return
        runs = 1 + int(trace.runs[index + 1 : index + len(company)].sum())
        is_confirmed = len(seam.new.rows) > 1 or runs >= SHORTEST_LEVEL
        jump = Jump(index + 1, index + 1, index + 1, before, after, confirmed=is_confirmed)
        self.seams[index] = replace(seam, jump=jump, variance=1 / len(old_company) + 1 / len(company))
        self.offsets[index + 1 :] += shift
        trace.levels[index] = old
        for levels in (trace.levels, trace.low, trace.high):
            levels[index + 1 :] -= shift
        self.trace = replace(trace)  # forgets what it had worked out from the old levels

    def _mark_detours(self) -> None:
        for (start, out), (stop, back) in pairwise(list(self.seams.items())):
            if back.new.recency < back.old.recency and back.new.goes_with(out.old):
                self.seams |= {start: replace(out, is_detour=True), stop: replace(back, is_detour=True)}


def _with_company(level: float, neighbours: Floats, reach: float) -> Floats:
    """The level, and its neighbours up to the first that is at another."""
    count = int(np.append(np.abs(neighbours - level) > reach, True).argmax())
    return np.append(level, neighbours[:count])
