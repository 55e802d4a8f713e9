"""Binds each pytest-xdist worker to one card. As a script, prints the number of cards."""

import functools
import itertools

import pytest

from perf_history.measure.devices.cuda.device import CudaDevice
from perf_history.measure.devices.npu.device import NpuDevice

_BINDING_VARIABLES = ("ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


@functools.cache
def visible_cards():
    """Found without torch, which reads the variables above only once."""
    return next((device().cards() for device in (NpuDevice, CudaDevice) if device.absence() is None), [])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    # A worker has its specification's variables before it imports anything, and so does its successor after a crash.
    for spec, card in zip(specs, itertools.cycle(visible_cards()), strict=False):
        spec.env.update({name: value for name, value in card.environment().items() if name in _BINDING_VARIABLES})


if __name__ == "__main__":
    print(len(visible_cards()))
