"""How near a case comes to what its device can do."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.metrics import RATES


class Shares(NamedTuple):
    """NaN where the work, the time or the ceiling is not known."""

    of_each: Floats  # a row for each of `RATES`
    tighter: Floats  # of the ceiling that allows the longer time, which is the one that the case comes nearer to
    limit: Indices  # which of `RATES` that is


def ceiling_shares(columns: Mapping[str, Any]) -> Shares:
    """For one row, or for whole columns at once."""
    names = ["value", *(name for rate in RATES for name in (rate.work, rate.ceiling))]
    numbers = {name: np.asarray(columns.get(name), dtype=np.float64) for name in names}
    with np.errstate(all="ignore"):
        shares = np.array(np.broadcast_arrays(*(rate.of(numbers) / numbers[rate.ceiling] for rate in RATES)))
    shares[~((shares > 0) & np.isfinite(shares))] = np.nan
    return Shares(shares, np.fmax.reduce(shares), np.nan_to_num(shares).argmax(axis=0))
