"""Weighs the evidence for one change of level, and finds where it fits best.

The bars were chosen with `benchmarks/detector_quality.py`. They lie above the textbook's, because every place in a
series is tried and real noise has long tails. For the Hodges-Lehmann estimate and its tie to the rank test, see
https://support.sas.com/documentation/cdl/en/statug/67523/HTML/default/statug_npar1way_details18.htm.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perf_history.analysis.steps.noise import Floats, full_noise, local_noise, median, noise_under_spikes, scatter

# Fewer points at a new level cannot be told from a spike.
SHORTEST_LEVEL = 3
# Points looked at on each side. Further ones say more about drift than about this step.
REACH = 50

# In standard errors: for the difference of the means, and for the ranks, which 9 points a side can reach.
_SHIFT_BAR = 5.0
_RANK_BAR = 3.5
# The share of pairs of points that agree with the shift, less the share that do not.
_SEPARATED = 0.85
# Below this, a series merely spends more of its time at one of the levels that it always had.
_OVERLAPPING = 0.6
# The share of the noise's variance that is slow wander, and does not average out however many points there are.
_WANDER = 0.02
# A level shorter than this may be a burst of spikes, and is examined for that.
_BRIEF = 10
# As shares of the way to a brief level. Its nearer points count in full from the first, and are not at it below the
# second; any other point beyond the third has visited it.
_FULL_SHARE, _LEAST_SHARE, _VISIT_SHARE = 0.7, 0.3, 0.6
# Visits come in clusters, which makes a few in a row likelier than their number suggests.
_CLUSTERING = 1.5
# A place is plausible while it is at most e^7 times less likely than the best one. Normal noise would
# justify e^3; real noise makes wrong places look far better.
_PLAUSIBLE_LOG_ODDS = 7.0


@dataclass(frozen=True)
class Boundary:
    index: int  # of the first point at the new level
    before: float
    shift: float
    error: float  # the standard error of `shift`
    noise: float
    noise_under_spikes: float
    strength: float  # 1 and more is significant


class Places(NamedTuple):
    earliest: int
    best: int
    latest: int


@dataclass(frozen=True)
class Signal:
    levels: Floats
    noise_floor: float = 0.0

    def weigh(self, start: int, index: int, stop: int) -> Boundary:
        """Compares `levels[start:index]` with `levels[index:stop]`."""
        before = self.levels[max(start, index - REACH) : index]
        after = self.levels[index : min(stop, index + REACH)]
        old, new = median(before), median(after)
        # Taken from beyond `start` and `stop` too: two short, quiet stays do not make a flipping series quiet.
        noise = max(full_noise(self._scatter[max(index - REACH, 0) : index + REACH]), self.noise_floor)
        core = max(noise_under_spikes(np.concatenate([before - old, after - new])), self.noise_floor)
        # The Hodges-Lehmann estimate: a difference of medians jumps about when half of the points flip.
        pairs = (after[:, None] - before).ravel()
        shift = float(np.partition(pairs, len(pairs) // 2)[len(pairs) // 2])
        sign, shares = math.copysign(1, shift), 1 / len(before) + 1 / len(after)
        per_deviation = math.sqrt(shares + _WANDER)

        deviations = sign * (_clipped_mean(after, new, noise) - _clipped_mean(before, old, noise)) / noise
        for side, other in ((before, after), (after, before)):
            if len(side) < _BRIEF and len(side) <= len(other):
                deviations = min(deviations, _deviations_of_brief_level(side, other, noise))
        by_means = deviations / per_deviation / _SHIFT_BAR
        # Mann-Whitney's U, with its variance mn(m + n) / 12, sees a small step under tall and frequent spikes.
        # It would see any wander too, so the two sides must also lie well apart.
        separation = sign * float(np.sign(pairs).sum()) / len(pairs)
        apart = max(separation / _SEPARATED, abs(shift) / core / per_deviation / _SHIFT_BAR)
        by_ranks = min(separation * math.sqrt(3) / per_deviation / _RANK_BAR, separation / _OVERLAPPING, apart)
        core = min(core, noise)
        return Boundary(index, old, shift, core * math.sqrt(shares), noise, core, max(by_means, by_ranks))

    def places(self, start: int, boundary: Boundary, stop: int) -> Places:
        """Where between `start` and `stop` this change of level may lie."""
        first, last = max(start, boundary.index - REACH), min(stop, boundary.index + REACH)
        half = boundary.shift / 2
        # No point votes with more than this, or one spike would drag the step to itself.
        cap = max(abs(half), boundary.noise_under_spikes)
        votes = np.minimum(np.maximum(self.levels[first:last] - boundary.before - half, -cap), cap)
        log_odds = -np.cumsum(votes)[SHORTEST_LEVEL - 1 : -SHORTEST_LEVEL] * boundary.shift
        log_odds = (log_odds - log_odds.max()) / (boundary.noise * boundary.noise_under_spikes)
        plausible = np.flatnonzero(log_odds >= -_PLAUSIBLE_LOG_ODDS)
        # The middle of the odds, which is the peak for a clear step and nearer the truth for a faint one.
        odds = np.cumsum(np.exp(log_odds))
        best = int(np.searchsorted(odds, odds[-1] / 2))
        offset = first + SHORTEST_LEVEL
        return Places(offset + int(plausible[0]), offset + best, offset + int(plausible[-1]))

    @cached_property
    def local_noise(self) -> Floats:
        return local_noise(self.levels)

    @cached_property
    def _scatter(self) -> Floats:
        return scatter(self.levels)


def visits(is_there: NDArray[np.bool_]) -> int:
    """How many separate times."""
    return int(is_there[0]) + int(np.count_nonzero(is_there[1:] & ~is_there[:-1]))


def _clipped_mean(levels: Floats, centre: float, noise: float) -> float:
    return float(np.minimum(np.maximum(levels, centre - 2 * noise), centre + 2 * noise).sum()) / len(levels)


def _deviations_of_brief_level(brief: Floats, usual: Floats, noise: float) -> float:
    """How far a few points stand out: no further than the nearer of them, and less if others have been there."""
    base = median(usual)
    distance = median(brief) - base
    if not distance:
        return 0.0
    # As shares of the way from the usual level to the brief one.
    nearer = float(np.sort((brief - base) / distance)[(len(brief) - SHORTEST_LEVEL) // 2])
    if nearer < _LEAST_SHARE:
        return 0.0
    is_there = (usual - base) / distance > _VISIT_SHARE
    # A series that spends the share p of its time there has a deviation of sqrt(p) of the way.
    of_visits = _CLUSTERING * abs(distance) * math.sqrt(is_there.mean()) if visits(is_there) > 1 else 0.0
    return abs(distance) * min(nearer / _FULL_SHARE, 1.0) / max(noise, of_visits)
