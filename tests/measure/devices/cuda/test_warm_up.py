"""Warming a card up, against a stand-in for NVML's clocks and for the time."""

from types import SimpleNamespace

import pynvml
import pytest

from perf_history.measure.devices import card
from perf_history.measure.devices.cuda.device import CudaDevice

TOP = {pynvml.NVML_CLOCK_SM: 1980, pynvml.NVML_CLOCK_MEM: 2619}
PASS_S = 1 / 64


class SlowCard(CudaDevice):
    _handle, now, passes = None, 0.0, 0

    def _read_buffer(self):
        pass

    def synchronize(self):
        self.now, self.passes = self.now + PASS_S, self.passes + 1


def clock_of(device, slow_clock, slow_passes):
    def read(_, clock):
        if slow_clock is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 345 if clock == slow_clock and device.passes <= slow_passes else TOP[clock]

    return read


@pytest.mark.parametrize(
    ("slow_clock", "slow_passes", "passes"),
    [(pynvml.NVML_CLOCK_SM, 0, 1), (pynvml.NVML_CLOCK_SM, 2, 3), (pynvml.NVML_CLOCK_MEM, 99, 7), (None, 0, 7)],
)
def test_a_card_is_kept_busy_until_its_clocks_are_up_or_for_a_tenth_of_a_second(
    monkeypatch, slow_clock, slow_passes, passes
):
    device = SlowCard()
    monkeypatch.setattr(card, "time", SimpleNamespace(monotonic=lambda: device.now))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMaxClockInfo", lambda _, clock: TOP[clock])
    monkeypatch.setattr(pynvml, "nvmlDeviceGetClockInfo", clock_of(device, slow_clock, slow_passes))

    device.warm_up()
    device.warm_up()
    assert device.passes == passes

    device.now += 1
    device.warm_up()
    assert device.passes > passes
