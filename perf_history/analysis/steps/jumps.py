"""Finds the sharp changes that have too few points on one side to be steps: at the newest commit above all."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perf_history.analysis.steps.boundary import REACH, SHORTEST_LEVEL, Signal, visits
from perf_history.analysis.steps.noise import Floats, Indices, full_noise, median, scatter
from perf_history.analysis.steps.step import Step

# Up to this length a lone first value may be the true baseline. In a longer series it is an outlier.
_SHORT_SERIES = 8
# In standard deviations. A normal draw passes 5 once in 1.7 million; real noise, with its long tails, far more often.
JUMP_BAR = 5.0
# Below this many differences, their spread is a guess.
_ENOUGH_DIFFERENCES = 10
# Assumed of a series until it shows its own: a shared CPU runner. It weighs as much as two differences.
_ASSUMED_NOISE = 0.05
# The median of three normal draws has 0.67 of their standard deviation.
_MEDIAN_OF_ROUNDS = 0.67
# However uncertain the noise of a short series, 70% is worth measuring again.
_ALWAYS_CLEAR = math.log(1.7)
_BASELINE_POINTS = 9
# An earlier point has been at the new level if it went this share of the way.
_VISIT_SHARE = 0.7


@dataclass(frozen=True)
class Trace:
    """The ok points of a series, on the scale of `noise.Scale`."""

    positions: Indices
    levels: Floats
    low: Floats  # the lower and the higher middle run: of two runs, both must show a change
    high: Floats
    runs: Indices
    round_spread: float | None  # the standard deviation between the rounds of one run

    @cached_property
    def signal(self) -> Signal:
        return Signal(self.levels, _MEDIAN_OF_ROUNDS * (self.round_spread or 0.0))

    def was_measured_again(self, index: int) -> bool:
        return bool(self.runs[index - 1] > 1 and self.runs[index] > 1)


@dataclass(frozen=True)
class Jump(Step):
    confirmed: bool = False


def jumps_in(trace: Trace, steps: list[Step], least_shift: float) -> list[Jump]:
    length = len(trace.levels)
    indices = np.flatnonzero(np.abs(np.diff(trace.levels)) >= least_shift) + 1
    is_open_to_doubt = (indices > length - SHORTEST_LEVEL) | (length <= _SHORT_SERIES)
    is_open_to_doubt |= (indices == SHORTEST_LEVEL - 1) & (trace.round_spread is not None)
    is_open_to_doubt |= (trace.runs[indices] > 1) & (trace.runs[indices - 1] > 1)
    pending = indices[is_open_to_doubt].tolist()[::-1]

    starts = [0, *(step.index for step in steps)]
    jumps: list[Jump] = []
    while pending:
        index = pending.pop()
        start = starts[bisect.bisect_right(starts, index) - 1]
        jump = None if start == index else jump_at(trace, start, index, least_shift, JUMP_BAR)
        if jump is None or any(step.earliest <= index <= step.latest and step.shift * jump.shift > 0 for step in steps):
            continue
        if jumps and jumps[-1].index == start and not jumps[-1].confirmed and jumps[-1].shift * jump.shift < 0:
            continue  # a fall from a height that is itself in doubt
        jumps.append(jump)
        bisect.insort(starts, index)
        # A revert within two commits leaves no level that the step detector would see.
        pending = sorted({*pending, *range(index + 1, min(index + SHORTEST_LEVEL, length))}, reverse=True)
    return jumps


def jump_at(trace: Trace, start: int, index: int, least_shift: float, bar: float) -> Jump | None:
    """The jump at `index` from the level that began at `start`, if it is `bar` standard deviations or more."""
    sign = math.copysign(1, trace.levels[index] - trace.levels[index - 1])
    # Everything below reads as if the jump were upward.
    earlier = sign * trace.levels[max(start, index - REACH) : index]
    recent = np.sort(earlier[-_BASELINE_POINTS:])
    baseline = float(recent[len(recent) // 2])
    least, most = (trace.low, trace.high) if sign > 0 else (trace.high, trace.low)
    repeated = trace.was_measured_again(index)
    later = slice(index, index + (1 if repeated else SHORTEST_LEVEL))
    first, after = sign * float(trace.levels[index]), median(sign * trace.levels[later])
    if after - first > first - baseline:
        after = first  # the larger part comes later, and is a jump of its own
    surely_after = float((sign * least[later]).min())

    needed = needed_shift(trace, index, bar)
    if after - baseline < max(needed, least_shift) or surely_after - baseline < max(needed / 2, least_shift):
        return None
    if surely_after - sign * most[index - 1] < max(needed / 2, least_shift):
        return None
    if visits(earlier > baseline + _VISIT_SHARE * (after - baseline)) > 1:
        return None  # it has been there before, and came back by itself
    has_lasted = index + SHORTEST_LEVEL <= len(trace.levels) and index >= SHORTEST_LEVEL
    return Jump(index, index, index, sign * median(recent), sign * after, confirmed=repeated or has_lasted)


def needed_shift(trace: Trace, index: int, bar: float) -> float:
    """`bar` standard deviations of the points on either side of `index`."""
    stretches = trace.levels[max(index - REACH, 0) : index], trace.levels[index : index + REACH]
    neighbours = np.sort(np.abs(np.concatenate([np.diff(stretch) for stretch in stretches])))
    count = len(neighbours)
    if count >= _ENOUGH_DIFFERENCES:
        # Of hundreds of series, some have been calm by chance of late: the longer past must agree.
        following = stretches[1][SHORTEST_LEVEL - 1 :]
        pasts = (trace.levels[max(index - reach, 0) : index] for reach in (REACH, 4 * REACH))
        noise = max(full_noise(scatter(np.concatenate([past, following]))) for past in pasts)
        return bar * max(noise, trace.signal.noise_floor)
    # The lower median, because one of so few differences may be another jump.
    seen = float(neighbours[(count - 1) // 2]) if count else 0.0
    assumed = _ASSUMED_NOISE if trace.round_spread is None else min(_ASSUMED_NOISE, 2 * trace.round_spread)
    noise = math.sqrt((count * seen**2 + 2 * assumed**2) / (count + 2))
    return min(bar * max(noise, trace.signal.noise_floor), _ALWAYS_CLEAR)
