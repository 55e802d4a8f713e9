"""When mspti is preferred to the profiler."""

from contextlib import nullcontext

import pytest

from perf_history.measure.devices.npu import monitor
from perf_history.measure.devices.trace import Activity


@pytest.mark.parametrize(
    ("records", "name", "is_used"), [(12, "ReduceSum", True), (1, "ReduceSum", False), (16, "", False)]
)
def test_records_that_no_trace_could_be_read_from_leave_it_to_the_profiler(monkeypatch, records, name, is_used):
    monkeypatch.delenv(monitor.OFF_VARIABLE, raising=False)
    monkeypatch.setattr(monitor, "profiling", lambda: nullcontext([Activity(1, 2, name)] * records))
    assert monitor.sees(lambda: None) == is_used
