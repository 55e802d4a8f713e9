"""Recognises the steps of a series that goes back and forth between two levels by itself."""

import statistics

import numpy as np

from perf_history.analysis.steps.boundary import REACH, Signal
from perf_history.analysis.steps.step import Step

# A regression and its revert may happen twice. With a third round, it is the series' nature.
_FEWEST_SWITCHES = 6
# Levels closer than this many standard deviations are one noisy band, not two states.
_APART = 6.0
# A point is at a level within this share of the distance between the two.
_AT_LEVEL = 0.35
# Of stays that end at random, one in 2^8 lasts eight times the median. Such a stay is a level of its own.
_LASTING = 8


def is_flip(signal: Signal, start: int, step: Step, stop: int) -> bool:
    """`start` and `stop` bound the two stretches that the step divides."""
    if abs(step.shift) < _APART * signal.local_noise[step.index]:
        return False
    first = max(step.index - 2 * REACH, 0)
    shares = (signal.levels[first : step.index + 2 * REACH] - step.before) / step.shift
    places = np.flatnonzero(np.minimum(np.abs(shares), np.abs(shares - 1)) < _AT_LEVEL)
    is_new = shares[places] > 0.5
    edges = np.flatnonzero(np.diff(is_new, prepend=~is_new[:1], append=~is_new[-1:]))
    if len(edges) - 2 < _FEWEST_SWITCHES:
        return False
    lengths, middles = np.diff(edges), first + places[(edges[:-1] + edges[1:]) // 2]
    for at_new_level, (low, high) in enumerate([(start, step.index), (step.index, stop)]):
        at_level, inside = is_new[edges[:-1]] == at_new_level, (low <= middles) & (middles < high)
        own, others = lengths[at_level & inside], lengths[at_level & ~inside]
        if _is_lasting(int(own.max(initial=0)), sorted(others.tolist())):
            return False
    return True


def _is_lasting(stay: int, others: list[int]) -> bool:
    """It must dwarf the usual stay, and all others but one, which may be a second real episode."""
    return not others or stay >= max(_LASTING * statistics.median(others), 2 * max(others[:-1], default=0))
