"""Cuts a series into levels: proposes many boundaries, then drops the weakest until all are significant.

The proposals are moving sums at several widths, as in `multiscale.localPrune` of the R package mosum
(https://rdrr.io/cran/mosum/man/multiscale.localPrune.html). The pruning is by a robust test, not Schwarz's criterion.
"""

import bisect
import functools
import math

import numpy as np

from perf_history.analysis.steps.boundary import REACH, SHORTEST_LEVEL, Boundary, Signal
from perf_history.analysis.steps.noise import Floats, despiked

# Each about 2.6 times the last, so that every length of level has one that nearly fits it.
_WINDOWS = (SHORTEST_LEVEL, 7, 18, REACH)
# In standard errors, and well below what a boundary needs to stay.
_PROPOSAL_BAR = 3.0


def segment(signal: Signal, smallest_shift: float) -> list[Boundary]:
    levels = signal.levels
    if len(levels) < 2 * SHORTEST_LEVEL:
        return []

    @functools.cache
    def settle(start: int, index: int, stop: int) -> Boundary:
        boundary = signal.weigh(start, index, stop)
        best = signal.places(start, boundary, stop).best
        return boundary if best == index else signal.weigh(start, best, stop)

    def worth(boundary: Boundary) -> float:
        return min(boundary.strength, abs(boundary.shift) / smallest_shift)

    indices = _propose(levels, signal.local_noise, smallest_shift)
    while indices:
        boundaries: list[Boundary] = []
        for index, stop in zip(indices, [*indices[1:], len(levels)], strict=True):
            boundaries.append(settle(boundaries[-1].index if boundaries else 0, index, stop))
        # Only a boundary weaker than both neighbours goes: its going may be what makes them significant.
        worths = [math.inf, *map(worth, boundaries), math.inf]
        indices = [
            boundary.index
            for boundary, left, own, right in zip(boundaries, worths, worths[1:], worths[2:], strict=False)
            if own >= 1 or own > left or own > right
        ]
        if len(indices) == len(boundaries):
            return boundaries
    return []


def _propose(levels: Floats, noise: Floats, smallest_shift: float) -> list[int]:
    """Peaks of the difference between the means of two adjoining windows, at several widths."""
    sums = np.concatenate([[0.0], np.cumsum(despiked(levels, noise) - levels[0])])
    places = np.arange(SHORTEST_LEVEL, len(levels) - SHORTEST_LEVEL + 1)
    sums_here, noise_here = sums[places], noise[places]
    proposed: list[int] = []
    for window in _WINDOWS:
        left, right = np.minimum(places, window), np.minimum(len(levels) - places, window)
        shifts = np.abs((sums[places + right] - sums_here) / right - (sums_here - sums[places - left]) / left)
        contrasts = shifts / np.sqrt(1 / left + 1 / right)
        # The largest of m normal draws is near sqrt(2 ln m): a long series needs a higher bar to propose as little.
        bar = max(_PROPOSAL_BAR, math.sqrt(2 * math.log(max(len(levels) / window, 1))) + 0.7)
        passing = np.flatnonzero((shifts >= smallest_shift) & (contrasts >= bar * noise_here))
        distance = max(SHORTEST_LEVEL, window // 2)
        for peak in passing[np.argsort(-contrasts[passing], kind="stable")].tolist():
            index = peak + SHORTEST_LEVEL
            slot = bisect.bisect_left(proposed, index - distance + 1)
            is_free = slot == len(proposed) or proposed[slot] >= index + distance
            if is_free and contrasts[peak] >= contrasts[max(peak - distance + 1, 0) : peak + distance].max():
                proposed.insert(slot, index)
        if 2 * window >= len(levels):
            break
    return proposed
