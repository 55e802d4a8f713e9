"""Refuses readings that cannot be true, which would otherwise pass for improvements."""

import math
from collections.abc import Sequence

from perf_history.model.measurement import typical
from perf_history.model.metrics import BANDWIDTH
from perf_history.model.units import SECONDS


def implausibility(
    samples: Sequence[float], unit: str, bytes_moved: float | None = None, fastest_gbs: float | None = None
) -> str | None:
    is_time = unit == SECONDS
    for sample in samples:
        if not math.isfinite(sample) or (is_time and sample < 0):
            return f"it measured {sample} {unit}, which cannot be true"
    median = typical(samples)
    if is_time and median == 0:
        return f"it measured 0 {unit}, which cannot be true"
    if (
        bytes_moved
        and fastest_gbs
        and (gbs := BANDWIDTH.of({BANDWIDTH.work: bytes_moved, "value": median})) > fastest_gbs
    ):
        return (
            f"its time implies {gbs:,.0f} GB/s, and this device cannot pass {fastest_gbs:,.0f}: "
            "the call does less than `bytes_moved` says, or was not wholly timed"
        )
    return None
