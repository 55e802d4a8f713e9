"""How near a case comes to what its device can do. Each function takes one row, or whole columns at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.measurement import leaves_output_in_l2
from perf_history.model.metrics import BANDWIDTH, RATES


class Shares(NamedTuple):
    """NaN where the work, the time or the ceiling is not known."""

    of_each: Floats  # a row for each of `RATES`
    tighter: Floats  # of the ceiling that allows the longer time, which is the one that the case comes nearer to
    limit: Indices  # which of `RATES` that is

    def ceiling_name(self) -> str | None:
        """For one row."""
        return ("memory", "matrix")[self.limit] if self.tighter > 0 else None


def peak_shares(columns: Mapping[str, Any]) -> Shares:
    """What reports show: against the memory's peak, or against the copy where no peak is stored."""
    peak, copy = _numbers(columns, "peak_gbs", BANDWIDTH.ceiling).values()
    return ceiling_shares({**columns, BANDWIDTH.ceiling: np.where(peak > 0, peak, copy)})


def ceiling_shares(columns: Mapping[str, Any]) -> Shares:
    """Against the copy and the matrix rate."""
    numbers = _numbers(columns, "value", *(name for rate in RATES for name in (rate.work, rate.ceiling)))
    with np.errstate(all="ignore"):
        shares = np.array(np.broadcast_arrays(*(rate.of(numbers) / numbers[rate.ceiling] for rate in RATES)))
    shares[~((shares > 0) & np.isfinite(shares))] = np.nan
    return Shares(shares, np.fmax.reduce(shares), np.nan_to_num(shares).argmax(axis=0))


def ends_in_l2(columns: Mapping[str, Any]) -> Any:
    """Whether much of the output is still in L2 when the call ends, which flatters its bandwidth."""
    value, write_back, sustained = _numbers(columns, "value", "write_back_s", "sustained_s").values()
    return (value > 0) & (leaves_output_in_l2(value, write_back) | (sustained > 0))


def sustained_gbs(columns: Mapping[str, Any]) -> Floats:
    """NaN where it was not measured. Also above the peak: the memory cannot have moved the declared bytes then."""
    numbers = _numbers(columns, BANDWIDTH.work, "sustained_s", "peak_gbs")
    with np.errstate(all="ignore"):
        rate = BANDWIDTH.of({**numbers, "value": numbers["sustained_s"]})
    return np.where((rate > 0) & (rate <= numbers["peak_gbs"]), rate, np.nan)


def _numbers(columns: Mapping[str, Any], *names: str) -> dict[str, Floats]:
    return {name: np.asarray(columns.get(name), dtype=np.float64) for name in names}
