import statistics

import pytest
import torch

from perf_history.measure.devices import open_device
from perf_history.measure.devices.base import TimingError
from perf_history.measure.devices.cuda import trace as cuda_trace
from perf_history.measure.devices.cuda.trace import DeviceActivity, seconds_per_call

FLUSH, WORK, SIDE = 20, 7, 8
needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


def activities(*stream_durations):
    return [DeviceActivity(index * 1000, duration, stream) for index, (stream, duration) in enumerate(stream_durations)]


def test_the_kernels_of_one_call_are_summed_whatever_their_stream_or_order_in_the_trace():
    trace = activities((FLUSH, 900), (WORK, 10), (SIDE, 5), (FLUSH, 900), (WORK, 12), (SIDE, 6))
    assert seconds_per_call(trace[::-1], 2) == pytest.approx([15e-9, 18e-9])


def test_a_kernel_that_looks_like_the_flush_is_counted():
    assert seconds_per_call(activities((FLUSH, 900), (WORK, 900)), 1) == pytest.approx([900e-9])


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ([], "recorded nothing"),
        ([(FLUSH, 9), (FLUSH, 9)], "launched nothing"),
        ([(FLUSH, 9), (WORK, 1), (WORK, 1)], "1 of 2 calls"),
        ([(FLUSH, 9), (WORK, 1), (FLUSH, 9)], "lost records"),
        ([(WORK, 1), (FLUSH, 9), (WORK, 1)], "lost records"),
    ],
)
def test_an_incomplete_trace_is_an_error(trace, message):
    with pytest.raises(TimingError, match=message):
        seconds_per_call(activities(*trace), 2)


def test_a_trace_that_lost_a_record_is_taken_again_but_not_for_ever(monkeypatch):
    traces = [[], activities((FLUSH, 9), (WORK, 4)), [], [], [], activities((FLUSH, 9), (WORK, 4))]
    monkeypatch.setattr(cuda_trace, "trace", lambda work: traces.pop(0))
    assert cuda_trace.traced_seconds(print, 1) == pytest.approx([4e-9])
    with pytest.raises(TimingError, match="recorded nothing"):
        cuda_trace.traced_seconds(print, 1)


@pytest.mark.cuda
@needs_card
def test_on_a_card_two_kernels_like_the_flush_take_twice_as_long_as_one():
    device, rows = open_device("cuda"), torch.ones(65536, 4096, device="cuda")
    once = statistics.median(device.time_calls(lambda: rows.sum(dim=1), 5))
    twice = statistics.median(device.time_calls(lambda: (rows.sum(dim=1), rows.sum(dim=1)), 5))
    assert twice / once == pytest.approx(2, rel=0.1)


@pytest.mark.cuda
@needs_card
def test_on_a_card_a_call_that_launches_nothing_is_an_error():
    with pytest.raises(TimingError, match="launched nothing"):
        open_device("cuda").time_calls(lambda: None, 3)


@pytest.mark.cuda
@needs_card
def test_on_a_card_peak_memory_counts_scratch_and_not_inputs():
    x = torch.ones(1 << 20, device="cuda")
    assert open_device("cuda").peak_memory(lambda: x * 2 + 1) == 2 * x.nbytes
