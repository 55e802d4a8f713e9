"""Tells a slope from a step, and adds up the small shifts into which a slope is cut."""

import math
from collections.abc import Sequence

import numpy as np

from perf_history.analysis.steps.boundary import REACH, SHORTEST_LEVEL, Boundary
from perf_history.analysis.steps.noise import Floats, despiked, full_noise, median, running_median, scatter
from perf_history.analysis.steps.step import Step

# This many standard deviations between the three points on either side make a step, whatever slope it lies on.
_SUDDEN = 4.0
# A slope must fit better than a step by this many variances: odds of e^5, or 150, to 1.
_SLOPE_MARGIN = 10.0
# An outlier counts as three standard deviations at most.
_WORST_MISFIT = 9.0
_HALF_WIDTHS = (6, 12, 25, REACH)
# In standard errors: a tilt that agrees with a creep already found needs no more.
_TILT_BAR = 2.0


def slope_around(levels: Floats, start: int, boundary: Boundary, stop: int, least_shift: float) -> range | None:
    """The indices that a slope spans, if one fits this boundary clearly better than a step."""
    index = boundary.index
    sudden = median(levels[index : index + SHORTEST_LEVEL]) - median(levels[index - SHORTEST_LEVEL : index])
    if sudden * math.copysign(1, boundary.shift) >= max(least_shift, _SUDDEN * boundary.noise):
        return None
    first, last = max(start, index - REACH), min(stop, index + REACH) - 1
    places, nearby = np.arange(first, last + 1), levels[first : last + 1]
    smooth = despiked(nearby, boundary.noise_under_spikes)

    def misfit(low: int, high: int) -> float:
        shape = np.minimum(np.maximum(places, low), high)
        centred = shape - shape.sum() / len(shape)
        residuals = nearby - centred * (centred @ smooth / (centred @ centred))
        return float(np.minimum(((residuals - median(residuals)) / boundary.noise) ** 2, _WORST_MISFIT).sum())

    ends = dict.fromkeys((max(index - half, first), min(index + half - 1, last)) for half in _HALF_WIDTHS)
    best, low, high = min((misfit(*pair), *pair) for pair in ends)
    return range(low + 1, high + 1) if best + _SLOPE_MARGIN < misfit(index - 1, index) else None


def added_up(levels: Floats, start: int, pieces: Sequence[Step], stop: int, least_shift: float) -> Step | None:
    """Consecutive shifts in one direction as one change, at the point where they have passed the threshold."""
    first, last = pieces[0], pieces[-1]
    sign = math.copysign(1, first.shift)
    before = first.before
    after = before + sum(piece.shift for piece in pieces)
    # The outer levels are the middles of their stretches, and a series may begin or end on the slope.
    if first.index <= REACH and start == 0 and first.gradual:
        before -= sign * _half_rise(sign * levels[: first.index])
    if stop - last.index <= REACH and stop == len(levels):
        after += sign * _half_rise(sign * levels[last.index :])

    # Taken from the points, not from the pieces, so that it stays put as the history grows.
    bar = max(least_shift, min(2 * full_noise(scatter(levels[start:stop])), abs(after - before) / 2))
    has_passed = sign * (running_median(levels[start:stop]) - before) >= bar
    crossing = first.earliest + int(has_passed[first.earliest - start :].argmax())
    error = max(piece.error for piece in pieces)
    creep = Step(crossing, first.earliest, max(last.latest, crossing), before, after, error, gradual=True)
    return creep if creep.exceeds(least_shift) and has_passed[crossing - start] else None


def _half_rise(levels: Floats) -> float:
    """From the middle of these points to their end, if they clearly rise."""
    places = np.arange(len(levels)) - (len(levels) - 1) / 2
    slope = float(places @ levels / (places @ places))
    residuals = levels - levels.mean() - slope * places
    error = math.sqrt(residuals @ residuals / (len(levels) - 2) / (places @ places))
    return slope * float(places[-1]) if slope > _TILT_BAR * error else 0.0
