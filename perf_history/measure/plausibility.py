"""Refuses readings that cannot be true, which would otherwise pass for improvements."""

import math
from collections.abc import Sequence

from perf_history.model.measurement import Measurement, typical
from perf_history.model.metrics import Rate
from perf_history.model.units import SECONDS


def implausibility(samples: Sequence[float], unit: str) -> str | None:
    for sample in samples:
        if not math.isfinite(sample) or (unit == SECONDS and sample < 0):
            return f"it measured {sample} {unit}, which cannot be true"
    return f"it measured 0 {unit}, which cannot be true" if unit == SECONDS and typical(samples) == 0 else None


def impossible_rate(rate: Rate, measurement: Measurement, fastest: float | None) -> str | None:
    if fastest and (reached := rate.if_known(vars(measurement)) or 0) > fastest:
        return (
            f"its time implies {reached:,.0f} {rate.unit}, and this device cannot pass {fastest:,.0f}: "
            f"the call does less than `{rate.work}` says, or was not wholly timed"
        )
    return None
