"""Keeps two processes of one host from timing on the same device at once."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from perf_history.measure.devices.base import Device
from perf_history.system.errors import UserError

LOCK_FOLDER_VARIABLE = "PERF_HISTORY_LOCK_DIR"


def lock_of(device: Device) -> BaseFileLock:
    # Not TMPDIR: CI jobs each have their own.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    folder = Path(os.environ.get(LOCK_FOLDER_VARIABLE) or shared)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{LOCK_FOLDER_VARIABLE} is {folder}, which is not a folder.")
    # Writable by all, because the host's other users time on the same device.
    return FileLock(folder / f"perf-history-{device.identity()}.lock", mode=0o666)


@contextmanager
def exclusive_use(device: Device, say: Callable[[str], None]) -> Iterator[None]:
    lock = lock_of(device)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another run to finish with {device.model()}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
