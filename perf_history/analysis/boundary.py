"""Weighs the evidence for one change of level, and finds where it fits best."""

import math
from dataclasses import dataclass

import numpy as np

from perf_history.analysis.noise import Floats, differences_within, full_noise, median

# Fewer points at a new level cannot be told from a spike.
SHORTEST_LEVEL = 3
# Points looked at on each side. Further ones say more about drift than about this step.
REACH = 50

_T_BAR = 4.6
_RANK_BAR = 4.6
_WANDER = 0.02
_CLIP = 2.0
_SMALL = 4.0
# A place is plausible while it is at most e^3, or 20, times less likely than the best one.
_PLAUSIBLE_LOG_ODDS = 3.0


@dataclass(frozen=True)
class Boundary:
    index: int  # of the first point at the new level
    before: float
    shift: float
    noise: float
    strength: float  # 1 and more is significant


def weigh(levels: Floats, start: int, index: int, stop: int, noise_floor: float) -> Boundary:
    """Compares `levels[start:index]` with `levels[index:stop]`."""
    before = np.sort(levels[max(start, index - REACH) : index])
    after = np.sort(levels[index : min(stop, index + REACH)])
    # The noise is taken from beyond `start` and `stop` too: two short, quiet stays do not make a flipping series quiet.
    differences = differences_within(levels[max(index - REACH, 0) : index], levels[index : index + REACH])
    noise = max(full_noise(differences) * (1 + _SMALL / max(len(differences), 1)), noise_floor)
    # The Hodges-Lehmann estimate. A difference of medians jumps about when half of the points flip.
    pairs = (after[:, None] - before).ravel()
    shift = float(np.partition(pairs, len(pairs) // 2)[len(pairs) // 2])
    error = noise * math.sqrt(1 / len(before) + 1 / len(after) + _WANDER)
    t = (_clipped_mean(after, noise) - _clipped_mean(before, noise)) / error
    sign = math.copysign(1, shift)
    strength = max(sign * t / _T_BAR, sign * _rank_score(pairs, len(before), len(after)) / _RANK_BAR)
    return Boundary(index, median(before), shift, noise, strength)


def plausible_places(levels: Floats, start: int, boundary: Boundary, stop: int) -> tuple[int, int, int]:
    """The earliest, the best and the latest index for this change of level."""
    first, last = max(start, boundary.index - REACH), min(stop, boundary.index + REACH)
    half = boundary.shift / 2
    # No point votes with more than this, or one spike would drag the step to itself.
    cap = max(abs(half), boundary.noise)
    votes = np.minimum(np.maximum(levels[first:last] - boundary.before - half, -cap), cap)
    log_odds = -np.cumsum(votes)[SHORTEST_LEVEL - 1 : -SHORTEST_LEVEL] * (boundary.shift / boundary.noise**2)
    best = int(log_odds.argmax())
    plausible = np.flatnonzero(log_odds >= log_odds[best] - _PLAUSIBLE_LOG_ODDS)
    offset = first + SHORTEST_LEVEL
    return offset + int(plausible[0]), offset + best, offset + int(plausible[-1])


def _clipped_mean(ordered: Floats, noise: float) -> float:
    centre = median(ordered)
    return float(np.minimum(np.maximum(ordered, centre - _CLIP * noise), centre + _CLIP * noise).sum()) / len(ordered)


def _rank_score(pairs: Floats, count_before: int, count_after: int) -> float:
    """The Mann-Whitney statistic in standard deviations. It sees a small step under tall spikes."""
    return float(np.sign(pairs).sum()) / len(pairs) / math.sqrt((1 / count_before + 1 / count_after + _WANDER) / 3)
