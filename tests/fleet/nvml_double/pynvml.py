"""A double of NVML whose cards are the JSON files in $NVML_DOUBLE. Beside it, torch is listed as built for CUDA."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

NVML_CLOCK_SM, NVML_CLOCK_MEM, NVML_TEMPERATURE_GPU = 1, 2, 0


class NVMLError(Exception):
    pass


def _cards():
    return sorted(Path(os.environ["NVML_DOUBLE"]).glob("GPU-*.json"))


def _reading(name, usual):
    def read(card, *_):
        value = json.loads(card.read_text()).get(name, usual)
        if value is None:
            raise NVMLError("Not Supported")
        return value

    return read


def nvmlInit():
    pass


def nvmlSystemGetDriverVersion():
    return "0.0"


def nvmlDeviceGetCount():
    return len(_cards())


def nvmlDeviceGetHandleByIndex(index):
    return nvmlDeviceGetHandleByUUID(f"GPU-{index}")


def nvmlDeviceGetHandleByUUID(uuid):
    for card in _cards():
        if card.stem == uuid:
            return card
    raise NVMLError("Not Found")


def nvmlDeviceGetUUID(card):
    return card.stem


def nvmlDeviceGetUtilizationRates(card):
    return SimpleNamespace(gpu=_reading("busy_percent", 0)(card))


nvmlDeviceGetName = _reading("model", "Double")
nvmlDeviceGetClockInfo = _reading("clock", 1000)
nvmlDeviceGetTemperature = _reading("temperature", 40)
nvmlDeviceGetComputeRunningProcesses = _reading("processes", [])
nvmlDeviceGetCurrentClocksEventReasons = _reading("clock_reasons", 0)
nvmlDeviceGetMigMode = _reading("mig_mode", None)
nvmlDeviceIsMigDeviceHandle = _reading("is_partition", False)
nvmlDeviceGetMaxClockInfo = _reading("most_clock", None)
