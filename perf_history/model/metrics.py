"""What is measured beside a case's value, and what is derived from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perf_history.model.limits import Limits
from perf_history.model.units import BYTES, SECONDS


@dataclass(frozen=True)
class Metric:
    name: str  # in `fail_on` and in reports. A device measures it if it has a method of this name
    column: str  # in the store, exports and JSON
    label: str
    unit: str
    limits: Limits  # what counts as a clear change, and in which direction it is worse
    site_key: str  # in the site's addresses
    is_noisy: bool = False  # then every round measures it, and else the first
    lies_on_host: bool = False


# The host's cost moves by a tenth between processes, and memory in whole allocations; the limits are well above both.
METRICS = (
    Metric(
        "host_cost", "host_cost_s", "host cost", SECONDS, Limits(0.2, 2e-6), "host", is_noisy=True, lies_on_host=True
    ),
    Metric("peak_memory", "peak_memory_bytes", "peak memory", BYTES, Limits(0.05, 4096), "memory"),
)
METRIC_NAMES = [metric.name for metric in METRICS]
METRIC_COLUMNS = [metric.column for metric in METRICS]


@dataclass(frozen=True)
class Rate:
    """The work that a case declares, over its time."""

    name: str
    unit: str
    work: str  # a column, as is `ceiling`
    scale: float
    ceiling: str
    limit: str  # what reports call the ceiling

    def of(self, columns: Mapping[str, Any]) -> Any:
        """For one row, or for whole columns at once."""
        return columns[self.work] / columns["value"] / self.scale

    def if_known(self, row: Mapping[str, Any]) -> float | None:
        return self.of(row) if row[self.work] and row["value"] else None


BANDWIDTH = Rate("bandwidth_gbs", "GB/s", "bytes_moved", 1e9, "ceiling_gbs", "copy")
COMPUTE = Rate("tflops", "TFLOP/s", "flops", 1e12, "ceiling_tflops", "matrix")
RATES = (BANDWIDTH, COMPUTE)
CEILING_COLUMNS = [*(rate.ceiling for rate in RATES), "peak_gbs"]
SPAN_COLUMNS = ["kernel_time_s", "kernel_count", "write_back_s", "sustained_s"]
NUMBER_COLUMNS = [*(rate.work for rate in RATES), *CEILING_COLUMNS, *METRIC_COLUMNS, *SPAN_COLUMNS]
