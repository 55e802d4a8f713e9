"""A derived cache that holds many small run files in one: opening a Parquet file costs more than reading it."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perf_history.store import parquet, tables
from perf_history.system import atomic

FEWEST_MEMBERS = 64
_MOST_MEMBERS = 256
_LARGEST_MEMBER_BYTES = 500_000
_COLUMNS = [*tables.COLUMNS, tables.FILE]
# Names the columns too, so that a bundle made by a release that knows fewer of them is made again.
_MEMBERS_KEY = f"perf_history.members({','.join(_COLUMNS)})"
# Not `.parquet`, so that nobody's `**/*.parquet` counts these rows a second time.
_SUFFIX = ".bundle"


class Stamp(NamedTuple):
    """Changes when a file does."""

    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)


class Piece(NamedTuple):
    """A file to read, and the names of the run files whose rows it holds."""

    path: Path
    members: list[str]


def plan_reading(runs: Path, stamps: Mapping[str, Stamp], cache: Path) -> list[Piece]:
    """The fewest files that hold each run file's rows exactly once. Bundles small files where it can write."""
    loose = dict(stamps)
    pieces = list(_claim_current_bundles(cache, loose))
    small = sorted(name for name, stamp in loose.items() if stamp.size <= _LARGEST_MEMBER_BYTES)
    if os.access(runs.parent, os.W_OK):
        with suppress(OSError):
            for start in range(0, len(small) - FEWEST_MEMBERS + 1, _MOST_MEMBERS):
                pieces.extend(_claim_new_bundle(runs, small[start : start + _MOST_MEMBERS], cache, loose))
    pieces += [Piece(runs / name, [name]) for name in loose]
    return sorted(pieces, key=lambda piece: piece.members[0])


def discard(bundle: Path) -> None:
    with suppress(OSError):
        bundle.unlink()


def create_cache_folder(cache: Path) -> Path:
    atomic.create(cache / ".gitignore", b"*\n")
    return cache


def _claim_current_bundles(cache: Path, loose: dict[str, Stamp]) -> Iterator[Piece]:
    for path in sorted(cache.glob(f"*{_SUFFIX}")):
        try:
            members = {name: Stamp(*stamp) for name, stamp in json.loads(parquet.read_note(path, _MEMBERS_KEY)).items()}
        except (parquet.DamagedFileError, ValueError, TypeError, AttributeError):
            members = {}
        if members and members.items() <= loose.items():
            for name in members:
                del loose[name]
            yield Piece(path, list(members))
        else:
            discard(path)


def _claim_new_bundle(runs: Path, names: list[str], cache: Path, loose: dict[str, Stamp]) -> Iterator[Piece]:
    contents = {}
    for name in names:
        # Such a file stays loose, and is reported by whoever reads it.
        with suppress(parquet.DamagedFileError, parquet.NewerFormatError):
            contents[name] = tables.with_file(parquet.read_file(runs / name, _COLUMNS), name)
    if contents:
        path = create_cache_folder(cache) / f"{uuid.uuid4().hex}{_SUFFIX}"
        members = json.dumps({name: loose[name] for name in contents})
        parquet.write_file(path, tables.concatenate(contents.values(), _COLUMNS), {_MEMBERS_KEY: members})
        for name in contents:
            del loose[name]
        yield Piece(path, list(contents))
