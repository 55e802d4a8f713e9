"""One Parquet file of the store."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from perf_history.model.measurement import SERIES_COLUMNS
from perf_history.store import checksum, tables
from perf_history.store.schema import FORMAT_VERSION, FORMAT_VERSION_KEY, TEXT_COLUMNS
from perf_history.system import atomic
from perf_history.system.errors import UserError

SUFFIX = ".parquet"
_REQUIRED_COLUMNS = {"commit", "status", "value", *SERIES_COLUMNS}
# Summing a larger file costs more than reading a column of it, so a command does that once.
_SUMMED_EACH_TIME_BYTES = 1_000_000


class DamagedFileError(Exception):
    """The file cannot be read, for the reason given. Other files may be fine."""


class NewerFormatError(UserError):
    """A later release wrote the file, and this one would misread it."""


def write_file(path: Path, table: pa.Table, notes: Mapping[str, str] | None = None) -> None:
    sink = pa.BufferOutputStream()
    # Without Arrow's own schema in the file, every reader sees plain strings, not dictionaries.
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="zstd",
        use_dictionary=[name for name in table.column_names if name not in ("value", "samples")],
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,
    ) as writer:
        writer.write_table(table.combine_chunks())
        writer.add_key_value_metadata(
            {FORMAT_VERSION_KEY: str(FORMAT_VERSION), **(notes or {}), checksum.KEY: checksum.BLANK}
        )
    content = bytearray(sink.getvalue())
    checksum.fill_in(content)
    atomic.write_bytes(path, content)


def read_file(path: Path, columns: Sequence[str], commits: Sequence[str] | None = None) -> pa.Table:
    with _damage_reported(), pa.OSFile(str(path)) as source:
        metadata, status = pq.read_metadata(source), path.stat()
        check = _check_stored if status.st_size > _SUMMED_EACH_TIME_BYTES else _check_stored.__wrapped__
        check(path, status.st_size, status.st_ctime_ns, _note(metadata, checksum.KEY))
        file = _opened(path, source, metadata)
        if commits is None:
            return _read_columns(file, columns)
        chosen = tables.is_among(_read_columns(file, ["commit"])["commit"], commits)
        if not pc.any(chosen).as_py():
            return tables.from_columns({}, 0, columns)
        return _read_columns(file, columns).filter(chosen)


def read_content(path: Path, content: bytes) -> pa.Table:
    """All of a file that is in memory. `path` names it in errors."""
    with _damage_reported(), pa.BufferReader(content) as source:
        metadata = pq.read_metadata(source)
        _check_sum(io.BytesIO(content), len(content), _note(metadata, checksum.KEY))
        rows = _read_columns(_opened(path, source, metadata), tables.COLUMNS)
        rows.validate(full=True)
        return rows


def read_note(path: Path, key: str) -> str:
    """One of the `notes` that the file was written with."""
    with _damage_reported():
        return _note(pq.read_metadata(path), key).decode()


def _note(metadata: pq.FileMetaData, key: str) -> bytes:
    note: bytes = (metadata.metadata or {}).get(key.encode(), b"")
    return note


@lru_cache(maxsize=4096)
def _check_stored(path: Path, size: int, changed_ns: int, stated: bytes) -> None:
    with path.open("rb") as file:
        _check_sum(file, size, stated)


def _check_sum(file: BinaryIO, size: int, stated: bytes) -> None:
    if checksum.is_broken(file, size, stated):
        raise DamagedFileError("its bytes do not match its checksum")


def _read_columns(file: pq.ParquetFile, columns: Sequence[str]) -> pa.Table:
    # Arrow passes over the names that the file lacks.
    table = file.read(list(columns), use_threads=False)
    return tables.from_columns(dict(zip(table.column_names, table.columns, strict=True)), len(table), columns)


def _opened(path: Path, source: pa.NativeFile, metadata: pq.FileMetaData) -> pq.ParquetFile:
    version = _note(metadata, FORMAT_VERSION_KEY)
    if not version.isdigit():
        raise DamagedFileError("it states no format version, so perf-history did not write it")
    if int(version) > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} is in store format {int(version)}, and this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade perf-history."
        )
    present = set(metadata.schema.to_arrow_schema().names)
    if missing := sorted(_REQUIRED_COLUMNS - present):
        raise DamagedFileError(f"it has no column {missing[0]!r}")
    texts = [name for name in (tables.FILE, *TEXT_COLUMNS) if name in present]
    return pq.ParquetFile(source, metadata=metadata, read_dictionary=texts, page_checksum_verification=True)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DamagedFileError(str(error).strip().partition("\n")[0].rstrip(".")) from None
