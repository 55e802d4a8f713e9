"""Asks of a series whether it ends worse than it once was, whatever steps lie between."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from perf_history.analysis.steps.boundary import REACH, SHORTEST_LEVEL, visits
from perf_history.analysis.steps.noise import Floats, full_noise, local_noise, median, running_median, scatter
from perf_history.analysis.steps.step import Step

FEWEST_POINTS = 2 * SHORTEST_LEVEL
# In standard deviations. The best three points in a row of a thousand lie 1.3 below their level by chance.
NOISE_BAR = 3.0
# With this many earlier stays at the worse level, a series flips by itself.
_STAYS_OF_A_FLIPPER = 3
# In a short series, two or three spikes or brief levels would pass for its noise. Its closest neighbours bound that.
_SHORT_SERIES = 40
_MOST_CALM_NOISES = 3


@dataclass(frozen=True)
class Ending:
    """Of at least `FEWEST_POINTS` levels, turned so that higher is worse."""

    levels: Floats
    noise_floor: float

    @property
    def lowest(self) -> float:
        """The last level lies between this and `highest`. A spike or two moves only one of them."""
        return min(self._last_medians)

    @property
    def highest(self) -> float:
        return max(self._last_medians)

    def noise(self, around: int) -> float:
        """The larger of the noise there and at the end."""
        windows = self._scatter[max(around - REACH, 0) : around + REACH], self._scatter[-REACH:]
        noise = max(map(full_noise, windows))
        if len(self.levels) < _SHORT_SERIES:
            noise = min(noise, _MOST_CALM_NOISES * float(local_noise(self.levels)[-1]))
        return max(noise, self.noise_floor)

    def loss(self, least_shift: float) -> Step | None:
        """From the best level that lasted to the last one, if that passes `least_shift` and the noise."""
        lasting = sliding_window_view(self.levels[:-SHORTEST_LEVEL], SHORTEST_LEVEL).max(axis=1)
        start = int(lasting.argmin())
        best, last = float(lasting[start]), self.lowest
        if last - best < least_shift or last - best < least_shift + NOISE_BAR * (noise := self.noise(start)):
            return None
        smooth = running_median(self.levels)
        index = _after_last(smooth <= (best + last) / 2)
        if not start + SHORTEST_LEVEL <= index <= len(smooth) - SHORTEST_LEVEL or self._flips(index, best, last):
            return None
        # The best three points flatter their level, and the last few say little about theirs.
        before, after = (median(self.levels[np.abs(self.levels - one) <= 2 * noise]) for one in (best, last))
        if smooth[index + 1] - smooth[index - 2] > (last - best) / 2:
            return Step(index, index, index, before, after)
        earliest = _after_last(smooth[:index] <= before + noise)
        crossing = max(earliest, _after_last(smooth[:index] <= before + least_shift), 1)
        return Step(crossing, max(earliest, 1), len(smooth) - 1, before, after, gradual=True)

    def _flips(self, index: int, best: float, last: float) -> bool:
        """Whether it comes back by itself, so that it cannot be said to stay worse."""
        since = self.levels[index:]
        if visits(since < best + (last - best) / 4) > 1 + len(since) // REACH:
            return True
        was_worse = self.levels[max(index - 4 * REACH, 0) : index] > (best + last) / 2
        stays = np.sort(np.diff(np.flatnonzero(np.diff(was_worse, prepend=False, append=False)))[::2])
        return len(stays) >= _STAYS_OF_A_FLIPPER and len(since) <= 2 * int(stays[-_STAYS_OF_A_FLIPPER])

    @cached_property
    def _last_medians(self) -> tuple[float, float]:
        return median(self.levels[-SHORTEST_LEVEL:]), median(self.levels[1 - 2 * SHORTEST_LEVEL :])

    @cached_property
    def _scatter(self) -> Floats:
        return scatter(self.levels)


def _after_last(holds: NDArray[np.bool_]) -> int:
    return int(np.flatnonzero(holds).max(initial=-1)) + 1
