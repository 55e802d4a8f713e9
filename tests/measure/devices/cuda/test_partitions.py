"""A card in MIG mode, against a stand-in for NVML's answers."""

import pynvml
import pytest

from perf_history.measure.devices.cuda import nvml
from perf_history.measure.devices.cuda.device import CudaDevice

NAMES = {"GPU-0": "NVIDIA H100", "MIG-a": "NVIDIA H100 MIG 3g.40gb", "MIG-b": "NVIDIA H100 MIG 1g.10gb", "GPU-1": "T4"}


def answer(value):
    if value is None:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    return value


@pytest.mark.parametrize(("visible", "card"), [("0", "MIG-a"), ("GPU-0", "MIG-a"), ("MIG-b", "MIG-b"), ("1", "GPU-1")])
def test_a_partition_is_not_taken_for_the_whole_card(monkeypatch, visible, card):
    functions = {
        "GetHandleByIndex": lambda index: f"GPU-{index}",
        "GetHandleByUUID": str,
        "GetUUID": str,
        "GetName": NAMES.get,
        "GetMigMode": lambda handle: answer({"GPU-0": [1, 1]}.get(handle)),
        "GetMaxMigDeviceCount": lambda _: 3,
        "GetMigDeviceHandleByIndex": lambda _, index: answer([None, "MIG-a", "MIG-b"][index]),
        "IsMigDeviceHandle": lambda handle: handle.startswith("MIG"),
        "GetMaxClockInfo": lambda *_: 5000,
        "GetMemoryBusWidth": lambda _: 256,
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, f"nvmlDevice{name}", function)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setenv(nvml.VISIBLE_VARIABLE, visible)

    device = CudaDevice()

    assert (device.model(), device.identity()) == (NAMES[card], card)
    assert device.physical_peak_gbs() == (320 if card == "GPU-1" else None)
