"""Finds the result files at or below the paths that a user names."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from perf_history.formats.asv.catalog import CATALOG_FILE
from perf_history.formats.asv.document import MACHINE_FILE
from perf_history.formats.asv.reading import result_files
from perf_history.formats.source import PACKED_SUFFIXES
from perf_history.settings import CONFIG_NAMES, read_settings

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv"}


class AsvTree(NamedTuple):
    """Result files that share a `benchmarks.json`, and are read together."""

    results_dir: Path
    files: list[Path]


def find_inputs(paths: Iterable[Path], store: Path) -> Iterator[Path | AsvTree]:
    # A shell pattern such as results/*/*.json names a tree's files one by one.
    for results_dir, group in itertools.groupby(paths, key=_tree_of_file):
        if results_dir:
            yield AsvTree(results_dir, [path for path in group if path.name not in (MACHINE_FILE, CATALOG_FILE)])
        else:
            for path in group:
                yield from _below(path, store.resolve())


def _tree_of_file(path: Path) -> Path | None:
    if path.name == CATALOG_FILE and _is_tree(path.parent):
        return path.parent.resolve()
    in_machine_folder = path.suffix == ".json" and path.with_name(MACHINE_FILE).exists() and path.is_file()
    return path.parent.resolve().parent if in_machine_folder else None


def _below(path: Path, store: Path) -> Iterator[Path | AsvTree]:
    if not path.is_dir():
        yield path
    elif config := next((path / name for name in CONFIG_NAMES if (path / name).is_file()), None):
        if (results_dir := read_settings(config).results_dir).is_dir():
            yield AsvTree(results_dir, result_files(results_dir))
    elif (path / MACHINE_FILE).exists():
        yield AsvTree(path.resolve().parent, result_files(path))
    elif _is_tree(path):
        yield AsvTree(path, result_files(path))
    elif path.resolve() != store:
        for child in sorted(path.iterdir()):
            # A link to a folder could lead in circles.
            is_wanted = not child.is_symlink() if child.is_dir() else _has_result_suffix(child)
            if is_wanted and not child.name.startswith("."):
                yield from _below(child, store)


def _is_tree(folder: Path) -> bool:
    # Other tools' output is often called benchmarks.json too, so that name alone shows nothing.
    has_catalog = (folder / CATALOG_FILE).exists()
    return any(folder.glob(f"*/{MACHINE_FILE}")) or (has_catalog and any(folder.glob("*/????????-*.json")))


def _has_result_suffix(path: Path) -> bool:
    unpacked = path.with_suffix("") if path.suffix.lower() in PACKED_SUFFIXES else path
    return unpacked.suffix.lower() in _SUFFIXES and path.is_file()
