"""Reads and adds to a store."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perf_history import atomic
from perf_history.errors import UserError
from perf_history.store.schema import ARROW_SCHEMA, Row


@dataclass(frozen=True)
class Store:
    folder: Path

    def add(self, rows: Sequence[Row]) -> None:
        table = pa.Table.from_pylist([vars(row) for row in rows], schema=ARROW_SCHEMA)
        with atomic.replacing(self.folder / "runs" / f"{rows[0].run_id}-{uuid.uuid4().hex[:8]}.parquet") as file:
            pq.write_table(table, file, compression="zstd")

    def read(self, columns: Sequence[str] | None = None, commits: Sequence[str] | None = None) -> pd.DataFrame:
        """The stored rows, or only some columns or commits of them."""
        tables = [pq.read_table(path) for path in sorted(self.folder.glob("runs/*.parquet"))]
        frame: pd.DataFrame = pa.concat_tables([ARROW_SCHEMA.empty_table(), *tables]).to_pandas()
        frame["bandwidth_gbs"] = frame["bytes_moved"] / frame["value"] / 1e9
        if commits is not None:
            frame = frame[frame["commit"].isin(commits)]
        return frame if columns is None else frame[list(columns)]

    def add_source(self, kernel_hash: str, source: str) -> None:
        if not self._source_path(kernel_hash).exists():
            atomic.write_text(self._source_path(kernel_hash), source)

    def source(self, kernel_hash: str) -> str | None:
        path = self._source_path(kernel_hash)
        return path.read_text(encoding="utf-8") if path.is_file() else None

    def _source_path(self, kernel_hash: str) -> Path:
        return self.folder / "sources" / f"{Path(kernel_hash).name}.txt"


def load(store: str | os.PathLike[str]) -> pd.DataFrame:
    """One row per case, commit and run. Times are in seconds."""
    if not Path(store).is_dir():
        raise UserError(f"There is no store at {store}.")
    return Store(Path(store)).read()
