"""Reads and adds to a store."""

import os
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from filelock import FileLock

from perf_history import atomic
from perf_history.errors import UserError
from perf_history.store import bundles, parquet, tables, units
from perf_history.store.schema import Row


@dataclass(frozen=True)
class Store:
    folder: Path
    # One message for each file that reading has passed over so far. A command prints them and exits with 3.
    problems: list[str] = field(default_factory=list, compare=False, repr=False)

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    @property
    def cache(self) -> Path:
        """Holds only what is derived, and can be deleted."""
        return self.folder / ".cache"

    def add(self, rows: Sequence[Row]) -> None:
        if rows:
            self.add_table(tables.from_records([vars(_in_seconds(row)) for row in rows]), rows[0].run_id)

    def add_table(self, table: pa.Table, run_id: str) -> None:
        parquet.write_file(self.runs / f"{run_id}-{uuid.uuid4().hex[:8]}.parquet", table)

    def read(
        self, columns: Sequence[str] | None = None, commits: Sequence[str] | None = None, *, categorical: bool = False
    ) -> pd.DataFrame:
        """The stored rows in no set order, or only some columns or commits of them.

        The columns are those of `Row`, and `bandwidth_gbs`. Numbers are float64 (NaN where absent), times are
        datetime64[us, UTC], `full_suite` is bool, and a `samples` cell is None or an array of one array per round.
        Text has pandas' default string type; test for absent text with `isna`. With `categorical`, text columns are
        categoricals with sorted categories, all in use: a whole history then takes a tenth of the memory.

        A file that cannot be read is passed over and noted in `problems`.
        """
        names = tables.FRAME_COLUMNS if columns is None else list(columns)
        return tables.to_frame(self.table(tables.stored_columns(names), commits), names, categorical=categorical)

    def table(self, columns: Sequence[str] = tables.COLUMNS, commits: Sequence[str] | None = None) -> pa.Table:
        """Like `read`, as an Arrow table of `COMPACT_SCHEMA`."""
        pieces = bundles.plan_reading(self.runs, self.run_files(), self.cache)
        parts = (table for piece in pieces for table in self._read_piece(piece, columns, commits))
        return tables.concatenate(filter(len, parts), columns)

    def run_files(self) -> dict[str, bundles.Stamp]:
        stamps = {}
        # Names that start with a dot are unfinished writes, or the `._name` litter of a copy from macOS.
        for path in self.runs.iterdir() if self.runs.exists() else ():
            if path.suffix == ".parquet" and not path.name.startswith("."):
                with suppress(FileNotFoundError):
                    stamps[path.name] = bundles.Stamp.of(path)
        return stamps

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Held from asking what the store lacks until adding it, so that two importers cannot both add it."""
        with FileLock(bundles.create_cache_folder(self.cache) / "import.lock"):
            yield

    def add_source(self, kernel_hash: str, source: str) -> None:
        if not self._source_path(kernel_hash).exists():
            atomic.write_text(self._source_path(kernel_hash), source)

    def source(self, kernel_hash: str) -> str | None:
        path = self._source_path(kernel_hash)
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None

    def _source_path(self, kernel_hash: str) -> Path:
        return self.folder / "sources" / f"{Path(kernel_hash).name}.txt"

    def _read_piece(
        self, piece: bundles.Piece, columns: Sequence[str], commits: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        try:
            yield parquet.read_file(piece.path, columns, commits)
        except parquet.DamagedFileError as error:
            if piece.path.parent == self.cache:
                bundles.discard(piece.path)
                for name in piece.members:
                    yield from self._read_piece(bundles.Piece(self.runs / name, [name]), columns, commits)
            elif not any(problem.startswith(f"{piece.path}: ") for problem in self.problems):
                self.problems.append(
                    f"{piece.path}: cannot be read ({error}); the rest of the store was. Restore or delete it."
                )


def _in_seconds(row: Row) -> Row:
    """A `track_` benchmark may report a time in any unit."""
    if units.stored_unit(row.unit) == row.unit:
        return row
    divisor = units.per_second(row.unit)
    samples = row.samples and [[sample / divisor for sample in round_] for round_ in row.samples]
    return replace(row, unit=units.stored_unit(row.unit), value=row.value and row.value / divisor, samples=samples)


def load(store: str | os.PathLike[str]) -> pd.DataFrame:
    """One row per case, commit and run, oldest commit first. Times are in seconds. Warns of damaged files."""
    opened = Store(Path(store).expanduser())
    if not opened.folder.is_dir():
        raise UserError(f"There is no store at {store}.")
    frame = tables.to_frame(tables.in_history_order(opened.table()), tables.FRAME_COLUMNS)
    for problem in opened.problems:
        warnings.warn(problem, stacklevel=2)
    return frame
