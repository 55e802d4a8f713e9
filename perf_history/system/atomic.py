"""Writes a file so that a reader, or a crash, never meets half of it."""

import fcntl
import os
import platform
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

# Parquet readers pass over names that start with a dot.
_PREFIX, _SUFFIX = ".perf-history-", ".tmp"
_HOST_PREFIX = f"{_PREFIX}{zlib.crc32(os.fsencode(platform.node())):08x}-"
# A network file system may not show another host's lock, so there only age tells that the writer is gone.
_OTHER_HOSTS_PATIENCE_S = 24 * 3600


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_leftovers_once(path.parent.absolute())
    try:
        with _locked_temporary(path.parent) as (temporary, file):
            yield file
            file.flush()
            os.fsync(file.fileno())
            temporary.replace(path)
    except OSError as error:
        # A full disk names no file, and the temporary's name would mean nothing to the user.
        if error.errno and (error.filename is None or _HOST_PREFIX in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    _sync_folder(path.parent)


def write_bytes(path: Path, content: bytes | bytearray) -> None:
    with replacing(path) as file:
        file.write(content)


def create(path: Path, content: bytes) -> bool:
    """False, with nothing changed, where the name is taken, if only by a broken link."""
    if os.path.lexists(path):
        return False
    write_bytes(path, content)
    return True


def writing(path: Path) -> AbstractContextManager[BinaryIO]:
    """Like `replacing`, but a link stays a link, and a pipe or a device such as /dev/stdout is written to."""
    is_special = path.is_symlink() or (path.exists() and not path.is_file())
    return path.open("wb") if is_special else replacing(path)


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


def clear_leftovers(folder: Path) -> None:
    """Removes the temporary files of writers that were killed. A live writer holds a lock on its own."""
    for path in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), path.open("r+b") as file:
            if path.name.startswith(_HOST_PREFIX) or time.time() - path.stat().st_mtime > _OTHER_HOSTS_PATIENCE_S:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


_clear_leftovers_once = cache(clear_leftovers)


@contextmanager
def _locked_temporary(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    while True:
        temporary = folder / f"{_HOST_PREFIX}{uuid.uuid4().hex}{_SUFFIX}"
        try:
            with temporary.open("xb") as file:
                # Where there are no locks, nobody clears leftovers either.
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                # Until it was locked, it looked like a leftover.
                if temporary.exists():
                    yield temporary, file
                    return
        finally:
            with suppress(OSError):
                temporary.unlink()


def _sync_folder(folder: Path) -> None:
    """Makes a rename outlast a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
