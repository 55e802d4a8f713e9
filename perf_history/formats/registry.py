"""The known formats. A new one is a module with the two functions of `Reader`, listed here."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TextIO

import pyarrow as pa

from perf_history.formats import google_benchmark, jsonl, nvbench, pytest_benchmark
from perf_history.formats.asv import reading as asv
from perf_history.formats.csv import reading as csv_reading
from perf_history.formats.csv import writing as csv_writing
from perf_history.formats.source import BadInputError, ReadLog, Source
from perf_history.model.sheet import SheetOptions


class Reader(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source, log: ReadLog) -> pa.Table:
        """The store's columns, null where the file does not say. Raises `BadInputError` if nothing is readable."""


# Those that go by the first lines come before those that parse the whole file as JSON.
READERS: dict[str, Reader] = {
    "jsonl": jsonl,
    "csv": csv_reading,
    "asv": asv,
    "nvbench": nvbench,
    "pytest-benchmark": pytest_benchmark,
    "google-benchmark": google_benchmark,
}
# The formats that are one text file. asv's is a folder.
WRITERS: dict[str, Callable[[pa.Table, TextIO], None]] = {"csv": csv_writing.write, "jsonl": jsonl.write}


def read_file(
    path: Path, log: ReadLog, encoding: str | None = None, sheet: SheetOptions | None = None
) -> tuple[str, pa.Table]:
    """The name of the file's format, and its rows."""
    source = Source(path, encoding, sheet)
    if source.remark:
        log.notes.append(f"{path}: {source.remark}. If that is wrong, give --encoding.")
    try:
        for name, reader in READERS.items():
            if reader.recognises(source):
                return name, reader.read(source, log)
    except RecursionError:
        # Nesting just short of the parser's limit overflows whatever walks it next.
        raise BadInputError("the JSON is nested too deeply") from None
    raise BadInputError(f"this JSON is in none of the known formats ({', '.join(READERS)})")
