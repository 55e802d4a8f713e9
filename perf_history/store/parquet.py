"""One Parquet file of the store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from perf_history import atomic
from perf_history.errors import UserError
from perf_history.store import tables
from perf_history.store.schema import COMPACT_SCHEMA, FORMAT_VERSION, FORMAT_VERSION_KEY, SERIES_COLUMNS, TEXT

_TEXT_COLUMNS = [field.name for field in COMPACT_SCHEMA if field.type == TEXT]
_REQUIRED_COLUMNS = {"commit", "status", "value", *SERIES_COLUMNS}
_REPETITIVE_COLUMNS = [name for name in COMPACT_SCHEMA.names if name not in ("value", "samples")]


class DamagedFileError(Exception):
    """The file cannot be read, for the reason given. Other files may be fine."""


def write_file(path: Path, table: pa.Table, notes: Mapping[str, str] | None = None) -> None:
    # Without Arrow's own schema in the file, every reader sees plain strings, not dictionaries.
    with (
        atomic.replacing(path) as file,
        pq.ParquetWriter(
            file,
            COMPACT_SCHEMA,
            compression="zstd",
            use_dictionary=_REPETITIVE_COLUMNS,
            write_statistics=False,
            write_page_checksum=True,
            store_schema=False,
        ) as writer,
    ):
        writer.write_table(table.combine_chunks())
        writer.add_key_value_metadata({FORMAT_VERSION_KEY: str(FORMAT_VERSION), **(notes or {})})


def read_file(path: Path, columns: Sequence[str], commits: Sequence[str] | None = None) -> pa.Table:
    with _damage_reported(), pa.OSFile(str(path)) as source:
        metadata = pq.read_metadata(source)
        present = _checked_columns(path, metadata)
        texts = [name for name in _TEXT_COLUMNS if name in present]
        file = pq.ParquetFile(source, metadata=metadata, read_dictionary=texts, page_checksum_verification=True)
        chosen = None
        if commits is not None:
            chosen = tables.is_among(file.read(["commit"], use_threads=False)["commit"], commits)
            if not pc.any(chosen).as_py():
                return tables.from_columns({}, 0, columns)
        table = file.read([name for name in columns if name in present], use_threads=False)
        table = tables.from_columns(dict(zip(table.column_names, table.columns, strict=True)), len(table), columns)
        return table if chosen is None else table.filter(chosen)


def read_note(path: Path, key: str) -> str:
    """One of the `notes` that the file was written with."""
    with _damage_reported():
        note: bytes = (pq.read_metadata(path).metadata or {}).get(key.encode(), b"")
        return note.decode()


def _checked_columns(path: Path, metadata: pq.FileMetaData) -> set[str]:
    version = (metadata.metadata or {}).get(FORMAT_VERSION_KEY.encode(), b"")
    if not version.isdigit():
        raise DamagedFileError("it states no format version, so perf-history did not write it")
    if int(version) > FORMAT_VERSION:
        raise UserError(
            f"{path} is in store format {int(version)}, and this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade perf-history."
        )
    present = set(metadata.schema.to_arrow_schema().names)
    if missing := sorted(_REQUIRED_COLUMNS - present):
        raise DamagedFileError(f"it has no column {missing[0]!r}")
    return present


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DamagedFileError(str(error).strip().partition("\n")[0].rstrip(".")) from None
