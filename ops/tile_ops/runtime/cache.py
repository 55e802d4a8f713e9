"""Compiled kernels on disk, one folder each under `TILELANG_CACHE_DIR/tile_ops`.

TileLang's own cache is keyed by the traced program, so even a hit pays for tracing, and it does not know which
processor `-march=native` meant.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tilelang import env

SUBFOLDER = "tile_ops"


@contextmanager
def cached_folder(key: str, build: Callable[[Path], None], may_store: Callable[[], bool]) -> Iterator[Path]:
    """Yield the folder that `build` fills, building it only if no process has stored `key` before."""
    if env.is_cache_enabled():
        for root in env.get_cache_read_dirs():
            if (stored := Path(root, SUBFOLDER, key).absolute()).is_dir():
                yield stored
                return
    destination = Path(env.get_cache_write_dir(), SUBFOLDER, key).absolute()
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".building-", dir=destination.parent) as scratch:
        folder = Path(scratch, key)
        folder.mkdir()
        build(folder)
        if env.is_cache_enabled() and may_store():
            _publish(folder, destination)
            folder = destination
        yield folder


def _publish(folder: Path, destination: Path) -> None:
    """Rename a whole folder into place, so that neither a crash nor a reader ever meets half an entry."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    try:
        folder.rename(destination)
    except OSError:
        # Losing to another process is fine: it built the same thing.
        if not destination.is_dir():
            raise
