"""A temporary folder, and processes that work in it, none of which outlive this process for long."""

import fcntl
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from perf_history.measure.processes import janitor

_PREFIX = "perf-history-"
# Present once the folder is locked. A marked folder that nobody has locked is abandoned.
_MARK = ".scratch"
# A failed writer gives back what it had written, so a full disk seldom shows exactly zero.
_FULL_BELOW_BYTES = 1 << 20


class Scratch:
    def __init__(self, folder: Path, to_janitor: int) -> None:
        self.folder, self._to_janitor = folder, to_janitor
        self._running: set[int] = set()

    def start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """In a session of its own, so that a terminal's Ctrl-C does not pass for the process's failure."""
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self._running.add(process.pid)
        self._tell_janitor(f"+{process.pid}")
        return process

    def stop(self, process: "subprocess.Popen[bytes]") -> None:
        """Ends the process and all that it has started."""
        janitor.kill_session(process.pid)
        self._tell_janitor(f"-{process.pid}")
        self._running.discard(process.pid)
        process.wait()

    def is_full(self) -> bool:
        return shutil.disk_usage(self.folder).free < _FULL_BELOW_BYTES

    def dismiss_janitor(self) -> None:
        """Unless an interruption has cut our own tidying short, which then falls to the janitor."""
        if not self._running and not self.folder.exists():
            self._tell_janitor(janitor.DISMISSAL)
        os.close(self._to_janitor)

    def _tell_janitor(self, line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._to_janitor, f"{line}\n".encode())


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    _remove_abandoned()
    with ExitStack() as stack:
        folder = Path(tempfile.gettempdir(), f"{_PREFIX}{secrets.token_hex(6)}").resolve()
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as orders:
            helper = subprocess.Popen(
                [sys.executable, "-I", "-S", janitor.__file__, folder],
                stdin=orders,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        scratch = Scratch(folder, writing)
        stack.callback(helper.wait)
        stack.callback(scratch.dismiss_janitor)
        # Only now, so that there is no moment at which it would be left behind.
        folder.mkdir(mode=0o700)
        stack.callback(janitor.remove_folder, folder)
        with suppress(OSError):  # some network file systems cannot lock a folder
            stack.enter_context(_locked(folder))
            (folder / _MARK).touch()
        yield scratch


def _remove_abandoned() -> None:
    """What is left when the janitor died too, with a whole container or a power cut."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid() and (folder / _MARK).exists():
                with _locked(folder):
                    janitor.remove_folder(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
