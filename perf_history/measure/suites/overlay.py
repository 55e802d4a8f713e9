"""Lays one tree's benchmarks over another commit's code. They must lie in it, as they may import their neighbours."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from perf_history.model.collectors import Collector, CommandCollector
from perf_history.system.git import Repository

_NO_SOURCE = ("__pycache__", "node_modules", "site-packages")


def lay_suite_over(collector: Collector, source: Path, target: Path) -> None:
    for name in list(_suite_files(collector, target)):
        (target / name).unlink()
    names = set(_suite_files(collector, source))
    if isinstance(collector, CommandCollector):
        # What a build has left there holds the other commit's code.
        names &= set(Repository(source).paths("ls-files"))
    for name in sorted(names):
        path = target / name
        # A commit's link must not lead the copy out of the checkout.
        if path.parent.resolve().is_relative_to(target.resolve()) and not any(map(Path.is_file, path.parents)):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.rmtree(path)
            shutil.copy2(source / name, path, follow_symlinks=False)


def _suite_files(collector: Collector, project: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(project):
        here = Path(parent)
        folders[:] = [name for name in folders if not _is_foreign(here / name)]
        names = ((here / name).relative_to(project) for name in files)
        yield from (name for name in names if collector.holds(name.parts))


def _is_foreign(folder: Path) -> bool:
    """An environment or a submodule has tests of its own."""
    is_nested = any((folder / mark).exists() for mark in (".git", "pyvenv.cfg"))
    return is_nested or folder.name.startswith(".") or folder.name in _NO_SOURCE
