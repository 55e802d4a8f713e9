"""Spares reading an asv results folder again."""

import hashlib
import json
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from perf_history.store.folder import Store
from perf_history.system import atomic


class ImportCache:
    """Remembers which files of a results folder the store holds in full, to spare reading them again.

    It is derived: without it, every file is read, and adds nothing. Open it before reading `paths`, so that a file
    that changes meanwhile is read again next time.
    """

    def __init__(self, store: Store, results_dir: Path, paths: Iterable[Path]) -> None:
        self._store = store
        name = hashlib.sha256(os.fsencode(results_dir.resolve())).hexdigest()[:16]
        self._path = store.cache / f"asv-{name}.json"
        self._stamps = {path: _stamp(path) for path in paths}

    def changed(self) -> list[Path]:
        """All of them, once a file of the store has gone or changed."""
        taken_in = set()
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            saved = json.loads(self._path.read_bytes())
            if saved["runs"].items() <= self._run_sizes().items():
                taken_in = set(saved["files"])
        return [path for path, stamp in self._stamps.items() if stamp not in taken_in]

    def save(self, incomplete: Container[Path]) -> None:
        stamps = [stamp for path, stamp in self._stamps.items() if stamp and path not in incomplete]
        # On a full disk the rows are stored all the same.
        with suppress(OSError):
            atomic.write_text(self._path, json.dumps({"runs": self._run_sizes(), "files": stamps}))

    def _run_sizes(self) -> dict[str, int]:
        return {name: stamp.size for name, stamp in self._store.run_files().items()}


def _stamp(path: Path) -> str | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{'/'.join(path.parts[-2:])} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
