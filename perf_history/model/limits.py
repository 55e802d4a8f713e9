"""When a change in a measured value counts, and in which direction it is worse."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from perf_history.model.methods import DEVICE_METHOD_PREFIX
from perf_history.model.selection import Selection
from perf_history.model.units import SECONDS, is_rate

DEFAULT_THRESHOLD = 0.05
# Profilers resolve some tens of nanoseconds, which is several percent of the shortest kernels.
DEFAULT_DEVICE_MIN_DELTA_US = 0.1

Movement = Literal["slower", "faster", "same"]
# A change of exactly the threshold must not count or fail to by the rounding of a float.
_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class Limits:
    threshold: float  # a fraction
    min_delta: float  # in the values' unit
    higher_is_better: bool = False

    def movement(self, before: float, after: float) -> Movement:
        """A change counts when it passes both limits.

        The threshold is a share of the smaller value. So a change and its revert count alike, and so do a time and the
        rate that follows from it.
        """
        least = max(self.min_delta, self.threshold * min(abs(before), abs(after)))
        return self.direction(after - before) if abs(after - before) > least * _ROUNDING else "same"

    def direction(self, rise: float) -> Literal["slower", "faster"]:
        return "faster" if (rise > 0) == self.higher_is_better else "slower"


def ratio_of(before: float | None, after: float | None) -> float | None:
    """After over before, whichever way is better. There is none from zero or across it."""
    return after / before if before and after is not None and 0 <= after / before < math.inf else None


@dataclass(frozen=True)
class Override:
    selection: Selection
    threshold: float | None = None
    min_delta_us: float | None = None


@dataclass(frozen=True)
class LimitRules:
    threshold: float = DEFAULT_THRESHOLD
    min_delta_us: float | None = None
    overrides: tuple[Override, ...] = ()
    higher_is_better_units: tuple[str, ...] = ()

    def with_defaults(self, threshold: float | None, min_delta_us: float | None) -> "LimitRules":
        """These rules with the project-wide limits replaced where given. Overrides still apply."""
        return replace(
            self,
            threshold=self.threshold if threshold is None else threshold,
            min_delta_us=self.min_delta_us if min_delta_us is None else min_delta_us,
        )

    def higher_is_better(self, unit: str) -> bool:
        listed = unit.lower() in (name.lower() for name in self.higher_is_better_units)
        return listed or is_rate(unit)

    def for_case(self, benchmark: str, params: Mapping[str, Any], unit: str, method: str | None) -> Limits:
        rules = self
        for override in self.overrides:
            if override.selection.matches(benchmark, params):
                rules = rules.with_defaults(override.threshold, override.min_delta_us)
        min_delta_us = rules.min_delta_us
        if min_delta_us is None:
            min_delta_us = DEFAULT_DEVICE_MIN_DELTA_US if (method or "").startswith(DEVICE_METHOD_PREFIX) else 0.0
        return Limits(rules.threshold, min_delta_us * 1e-6 if unit == SECONDS else 0.0, self.higher_is_better(unit))
