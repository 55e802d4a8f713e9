"""Judges the change between two sides from their rounds.

The change is the head's value over the base's. Whether it is chance is tested on the rounds: by a trimmed mean of
logarithms, with the standard error and t distribution of Tukey and McLaughlin (1963), and for unpaired sides by Yuen's
(1974) two-sample form of it. Trimming keeps a disturbed round from hiding a change.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scipy.special import stdtr, stdtrit

from perf_history.model.limits import Limits, Movement, ratio_of
from perf_history.model.measurement import typical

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

    def interval(self) -> tuple[float, float]:
        margin = self.margin((1 - CONFIDENCE) / 2)
        return self.center - margin, self.center + margin

    def tail_beyond_zero(self) -> float:
        if self.error == 0:
            return float(self.center == 0)
        return float(stdtr(self.freedom, -abs(self.center) / self.error))


@dataclass(frozen=True)
class Pair:
    """One value per round from each side."""

    base: Sequence[float]
    head: Sequence[float]
    limits: Limits
    given: tuple[float, float] | None = None  # the sides' values, where the rounds are those of several runs
    # False for a metric that is only reported. It is worth more rounds only while every round shows a rise.
    decides: bool = True

    @property
    def values(self) -> tuple[float, float]:
        return self.given or (typical(self.base), typical(self.head))


@dataclass(frozen=True)
class Pool:
    """Undecided cases that are slower together. Its ratios are turned so that above 1 is worse."""

    name: str
    size: int
    ratio: float
    low: float
    high: float


@dataclass(frozen=True)
class Judgement:
    """Head against base. There is no interval for a single value, or for values that are not all positive."""

    finding: Movement | Literal["undecided"]
    ratio: float | None
    low: float | None
    high: float | None
    rounds: int
    # Undecided, and so far it looks like a regression.
    is_suspect: bool = False
    # Its own 95% interval lies on the worse side, which among many cases is no proof.
    is_probably_worse: bool = False
    pool: Pool | None = None  # where it is `slower` only together with others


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


def judge_paired(pair: Pair, alarm_tail: float, last: bool) -> Judgement:
    """One look at alternated rounds. Chance gives a change with probability `alarm_tail` at most."""
    differences = _differences(pair.base, pair.head)
    estimate = trimmed_mean(differences)
    judgement = _judgement(pair, estimate, estimate.tail_beyond_zero() <= alarm_tail, last)
    if judgement.finding != "undecided":
        return judgement
    # Before there are enough rounds to trim, one outlier can hide a slowdown from the mean, but not from the median.
    centers = [estimate.center, statistics.median(differences)] if pair.decides else [min(differences)]
    return replace(judgement, is_suspect="slower" in _movements(pair, pair.values[0], centers))


def judge_stored(pair: Pair, alarm_tail: float) -> Judgement:
    """The only look at rounds that were measured apart. With one value on a side, the limits alone decide."""
    if min(len(pair.base), len(pair.head)) == 1:
        return Judgement(pair.limits.movement(*pair.values), ratio_of(*pair.values), None, None, 1)
    estimate = unpaired_estimate(pair.base, pair.head)
    # Three stored rounds rarely reach the suite's level, and no more can be had; an interval past the limits is enough.
    is_clear = set(_movements(pair, pair.values[0], estimate.interval())) == {pair.limits.direction(estimate.center)}
    judgement = _judgement(pair, estimate, is_clear or estimate.tail_beyond_zero() <= alarm_tail, last=True)
    return replace(
        judgement, is_suspect=judgement.finding == "undecided" and pair.limits.movement(*pair.values) == "slower"
    )


def _judgement(pair: Pair, estimate: Estimate, is_real: bool, last: bool) -> Judgement:
    """Before the last look, the whole interval and both estimates must pass the limits. At it, either will do."""
    values, interval, leaning = pair.values, estimate.interval(), pair.limits.direction(estimate.center)
    shown, (center, *ends) = pair.limits.movement(*values), _movements(pair, values[0], [estimate.center, *interval])
    finding: Movement | Literal["undecided"] = "same" if {shown, *ends} == {"same"} else "undecided"
    if is_real and (any if last else all)([set(ends) == {leaning}, shown == center == leaning]):
        finding = leaning
    ratio, low, high = ratio_of(*values), None, None
    if ratio and _are_positive(pair.base, pair.head):
        # Until chance is ruled out for the whole suite, the interval that is shown does not rule it out either.
        low, *_, high = sorted([ratio, *map(_ratio, interval), *([] if is_real else [1.0])])
    is_probably_worse = leaning == "slower" and math.prod(interval) > 0
    return Judgement(finding, ratio, low, high, min(len(pair.base), len(pair.head)), False, is_probably_worse)


def _movements(pair: Pair, before: float, shifts: Iterable[float]) -> list[Movement]:
    """What the limits make of the base's value, moved by each of these on the scale of `_scaled`."""
    if _are_positive(pair.base, pair.head):
        return [pair.limits.movement(before, before * _ratio(shift)) for shift in shifts]
    return [pair.limits.movement(before, before + shift * _size(pair.base, pair.head)) for shift in shifts]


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
    size = _size(base, head)
    return [value / size for value in base], [value / size for value in head]


def _size(base: Sequence[float], head: Sequence[float]) -> float:
    return abs(typical(base)) or max(map(abs, [*base, *head])) or 1.0
