"""Keeps the invented times of a test double out of real stores."""

from pathlib import Path

from perf_history.measure.devices.base import Device
from perf_history.system.errors import UserError

# A file of this name declares everything in and below its folder to be a test's throwaway.
THROWAWAY_MARK = "PERF-HISTORY-THROWAWAY"


def refuse_stand_in(device: Device, *result_folders: Path) -> None:
    """Raises for a test double, unless its results are known to go to throwaway folders alone."""
    if device.is_stand_in() and not (result_folders and all(map(_is_throwaway, result_folders))):
        raise UserError(
            f"The {device.kind} device here is a test double or a mock, so its times would be invented. "
            "Take it off Python's path and install the vendor's own library, or pass --device cpu."
        )


def _is_throwaway(folder: Path) -> bool:
    return any((parent / THROWAWAY_MARK).is_file() for parent in folder.resolve().parents)
