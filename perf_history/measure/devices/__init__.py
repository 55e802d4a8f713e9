"""The devices that can be timed. A new one is a `Device` subclass, listed here."""

import functools
import os
import shutil

from perf_history.measure.devices.base import Device
from perf_history.measure.devices.cpu import CpuDevice
from perf_history.measure.devices.cuda.device import CudaDevice
from perf_history.measure.devices.npu import npu_smi
from perf_history.measure.devices.npu.device import NpuDevice
from perf_history.measure.devices.toolchain import package_version
from perf_history.system.errors import UserError
from perf_history.system.progress import LOG

DEVICE_VARIABLE = "PERF_HISTORY_DEVICE"
# In order of preference.
_DEVICES: dict[str, type[Device]] = {device.kind: device for device in (NpuDevice, CudaDevice, CpuDevice)}


def open_device(kind: str | None = None) -> Device:
    """The named device; else the one that the environment names; else the first that this host has."""
    return _open(kind or os.environ.get(DEVICE_VARIABLE) or None)


def passed_over(chosen: Device) -> dict[str, str]:
    """Why each other kind of card cannot be timed, although its driver is installed."""
    drivers = {NpuDevice.kind: npu_smi.find_program(), CudaDevice.kind: shutil.which("nvidia-smi")}
    reasons = {kind: _DEVICES[kind].absence() for kind, driver in drivers.items() if driver and kind != chosen.kind}
    return {kind: reason for kind, reason in reasons.items() if reason}


@functools.cache
def _open(kind: str | None) -> Device:
    if kind is None:
        device = _open(next(name for name, device in _DEVICES.items() if device.absence() is None))
        # Whoever installed torch_npu beside a card meant to time it.
        if package_version("torch_npu") and (reason := passed_over(device).get(NpuDevice.kind)):
            LOG.warning(f"Timing on {device.kind}, and not on the Ascend card: {reason}.")
        return device
    if kind not in _DEVICES:
        # No nearest name: that to `gpu` is `npu`.
        raise UserError(f"perf-history cannot time a device {kind!r}. Known: {', '.join(sorted(_DEVICES))}.")
    if reason := _DEVICES[kind].absence():
        raise UserError(f"Cannot time on {kind}: {reason}.")
    return _DEVICES[kind]()
