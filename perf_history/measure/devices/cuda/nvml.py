"""Finds NVIDIA cards and reads their state, without waking CUDA."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any

import pynvml

VISIBLE_VARIABLE = "CUDA_VISIBLE_DEVICES"
# A desktop's compositor keeps a card a few percent busy.
_IDLE_PERCENT = 5
# Utilisation is the share of the last period, of up to a second, in which a kernel ran: our own takes two to fade.
_FADING_S = 2.0
_POLL_S = 0.02
# NVML's bits for the reasons behind low clocks. The software power cap, 0x4, is left out: kernels reach it themselves.
_SLOWDOWNS = {0x20: "heat", 0x40: "heat", 0x80: "the power supply's brake", 0x8: "a hardware slowdown"}


def visible_cards() -> list[str]:
    """Indices or UUIDs. As for CUDA, the list ends before the first entry that names no card."""
    pynvml.nvmlInit()
    if VISIBLE_VARIABLE not in os.environ:
        return [str(index) for index in range(pynvml.nvmlDeviceGetCount())]
    names: dict[str, str] = {}
    for name in map(str.strip, os.environ[VISIBLE_VARIABLE].split(",")):
        try:
            names.setdefault(pynvml.nvmlDeviceGetUUID(handle_of(name)), name)
        except pynvml.NVMLError:
            break
    return list(names.values())


def handle_of(name: str | None) -> Any:
    """None stands for the first visible card."""
    pynvml.nvmlInit()
    if name is None:
        name = os.environ.get(VISIBLE_VARIABLE, "0").split(",")[0].strip()
    card = pynvml.nvmlDeviceGetHandleByIndex(int(name)) if name.isdecimal() else pynvml.nvmlDeviceGetHandleByUUID(name)
    return next(_partitions(card), card)


def _partitions(card: Any) -> Iterator[Any]:
    """Of a card in MIG mode, CUDA uses the first that this process can see. It has a name and a UUID of its own."""
    with contextlib.suppress(pynvml.NVMLError):  # most cards have no such mode
        if pynvml.nvmlDeviceGetMigMode(card)[0]:
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with contextlib.suppress(pynvml.NVMLError):  # an empty place, or another container's
                    yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)


def peak_bandwidth_gbs(card: Any) -> float | None:
    """The bus moves its width twice in each cycle. A partition has an unknown share of it."""
    with contextlib.suppress(pynvml.NVMLError):
        if pynvml.nvmlDeviceIsMigDeviceHandle(card) or pynvml.nvmlDeviceGetMigMode(card)[0]:
            return None
    try:
        megahertz = pynvml.nvmlDeviceGetMaxClockInfo(card, pynvml.NVML_CLOCK_MEM)
        return float(2 * megahertz * pynvml.nvmlDeviceGetMemoryBusWidth(card) / 8 / 1e3) or None
    except pynvml.NVMLError:
        return None


def has_top_clocks(card: Any) -> bool:
    try:
        return all(
            pynvml.nvmlDeviceGetClockInfo(card, clock) >= pynvml.nvmlDeviceGetMaxClockInfo(card, clock)
            for clock in (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)
        )
    except pynvml.NVMLError:
        return False


def other_use(card: Any) -> str | None:
    """By utilisation, not by processes: a container sees others' under foreign ids or not at all, and many are idle."""
    deadline = time.monotonic() + _FADING_S
    try:
        while (percent := pynvml.nvmlDeviceGetUtilizationRates(card).gpu) > _IDLE_PERCENT:
            if time.monotonic() > deadline:
                return f"another process was using the card ({percent}% busy)"
            time.sleep(_POLL_S)
    except pynvml.NVMLError:  # a partition of a card reports no utilisation
        return "another process was on the card" if _has_processes(card) else None
    return None


def throttling(card: Any) -> str | None:
    reasons = _clock_reasons(card)
    return next((f"the card was throttled by {cause}" for bit, cause in _SLOWDOWNS.items() if reasons & bit), None)


def _clock_reasons(card: Any) -> int:
    # Older drivers have only the second name, which NVIDIA is withdrawing.
    for name in ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"):
        with contextlib.suppress(AttributeError, pynvml.NVMLError):
            return int(getattr(pynvml, name)(card))
    return 0


def _has_processes(card: Any) -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetComputeRunningProcesses(card))
    except pynvml.NVMLError:
        return False
