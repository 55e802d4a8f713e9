"""Estimates how much a value changed between two sides from their rounds, and judges that change.

The estimate is a trimmed mean of logarithms, with the standard error and t distribution of Tukey and McLaughlin
(1963); for unpaired sides, Yuen's (1974) two-sample form of it. Trimming keeps a disturbed round from hiding a change.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scipy.special import stdtr, stdtrit

from perf_history.model.limits import Limits

Finding = Literal["slower", "faster", "same", "undecided"]

CONFIDENCE = 0.95
# One round in six is trimmed from each end: in simulation, one in five or in eight caught fewer slowdowns.
_TRIM_ONE_IN = 6


@dataclass(frozen=True)
class Estimate:
    center: float
    error: float  # its standard error
    freedom: float

    def margin(self, tail: float) -> float:
        """The distance from the center that leaves probability `tail` beyond it, on one side."""
        return -float(stdtrit(self.freedom, tail)) * self.error

    def tail_beyond_zero(self) -> float:
        if self.error == 0:
            return float(self.center == 0)
        return float(stdtr(self.freedom, -abs(self.center) / self.error))


@dataclass(frozen=True)
class Judgement:
    """Head against base. The ratios are None where a value is not positive."""

    finding: Finding
    ratio: float | None
    low: float | None
    high: float | None
    rounds: int
    # Undecided, and so far it looks like a regression.
    is_suspect: bool = False


def trimmed_count(rounds: int) -> int:
    return rounds // _TRIM_ONE_IN


def trimmed_mean(values: Sequence[float]) -> Estimate:
    cut = trimmed_count(len(values))
    kept = sorted(values)[cut : len(values) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = sum(winsorized) / len(winsorized)
    squares = sum((value - mean) ** 2 for value in winsorized)
    return Estimate(sum(kept) / len(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)


def paired_estimate(base: Sequence[float], head: Sequence[float]) -> Estimate:
    return trimmed_mean(_differences(base, head))


def unpaired_estimate(base: Sequence[float], head: Sequence[float]) -> Estimate:
    before, after = map(trimmed_mean, _scaled(base, head))
    variance = before.error**2 + after.error**2
    spread = before.error**4 / before.freedom + after.error**4 / after.freedom
    return Estimate(after.center - before.center, math.sqrt(variance), variance**2 / spread if spread else 1.0)


def judge_paired(
    base: Sequence[float], head: Sequence[float], limits: Limits, alarm_tail: float, last: bool
) -> Judgement:
    """One look at alternated rounds.

    A change is declared only when chance would give it with probability `alarm_tail` at most. Until the `last` look,
    the whole interval must also clear the threshold, since more rounds can still say on which side the change lies.
    """
    estimate = paired_estimate(base, head)
    bar, margin = _bar(base, head, limits), estimate.margin((1 - CONFIDENCE) / 2)
    is_real = estimate.tail_beyond_zero() <= alarm_tail
    counts = is_real and abs(estimate.center) - (0 if last else margin) > bar
    change = _change(base, head, limits, estimate, margin, counts)
    # Before there are enough rounds to trim, one outlier can hide a slowdown from the mean, but not from the median.
    centers = estimate.center, statistics.median(_differences(base, head))
    looks_worse = any(_worsening(center, limits) > bar for center in centers)
    return replace(change, is_suspect=change.finding == "undecided" and looks_worse)


def judge_stored(base: Sequence[float], head: Sequence[float], limits: Limits, alarm_tail: float) -> Judgement:
    """The only look at rounds that were measured apart. With one value on a side, the limits alone decide."""
    bar = _bar(base, head, limits)
    if min(len(base), len(head)) == 1:
        before, after = _scaled(base, head)
        point = Estimate(statistics.median(after) - statistics.median(before), 0.0, 1.0)
        return _change(base, head, limits, point, None, abs(point.center) > bar)
    estimate = unpaired_estimate(base, head)
    margin = estimate.margin((1 - CONFIDENCE) / 2)
    # Three stored rounds rarely reach the suite's level, and no more can be had; an interval past the bar is enough.
    is_real = estimate.tail_beyond_zero() <= alarm_tail or abs(estimate.center) - margin > bar
    return _change(base, head, limits, estimate, margin, is_real and abs(estimate.center) > bar)


def _change(
    base: Sequence[float], head: Sequence[float], limits: Limits, estimate: Estimate, margin: float | None, counts: bool
) -> Judgement:
    bar = _bar(base, head, limits)
    finding: Finding = "undecided"
    if counts:
        finding = "slower" if _worsening(estimate.center, limits) > 0 else "faster"
    elif abs(estimate.center) + (margin or 0) <= bar:
        finding = "same"
    ratio = low = high = None
    if _are_positive(base, head):
        ratio = _ratio(estimate.center)
        if margin is not None:
            low, high = _ratio(estimate.center - margin), _ratio(estimate.center + margin)
    return Judgement(finding, ratio, low, high, min(len(base), len(head)))


def _worsening(change: float, limits: Limits) -> float:
    return -change if limits.higher_is_better else change


def _differences(base: Sequence[float], head: Sequence[float]) -> list[float]:
    return [after - before for before, after in zip(*_scaled(base, head), strict=True)]


def _ratio(logarithm: float) -> float:
    return math.exp(min(logarithm, 700))  # beyond that a float overflows


def _are_positive(base: Sequence[float], head: Sequence[float]) -> bool:
    return min(base) > 0 and min(head) > 0


def _scaled(base: Sequence[float], head: Sequence[float]) -> tuple[list[float], list[float]]:
    """Logarithms; or, for counts and scores that may be zero or negative, fractions of the base's size."""
    if _are_positive(base, head):
        return list(map(math.log, base)), list(map(math.log, head))
    size = abs(statistics.median(base)) or max(map(abs, [*base, *head])) or 1.0
    return [value / size for value in base], [value / size for value in head]


def _bar(base: Sequence[float], head: Sequence[float], limits: Limits) -> float:
    """The smallest change that counts, on the scale of `_scaled`."""
    if not _are_positive(base, head):
        return limits.threshold
    smaller = min(statistics.median(base), statistics.median(head))
    return math.log1p(max(limits.threshold, limits.min_delta / smaller))
