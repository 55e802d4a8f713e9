"""The formats that can be read. A new one is a module with the two functions of `Reader`, listed here."""

from pathlib import Path
from typing import Protocol

import pyarrow as pa

from perf_history.formats import jsonl
from perf_history.formats.asv import reading as asv
from perf_history.formats.source import BadInputError, Findings, Source


class Reader(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source, findings: Findings) -> pa.Table:
        """The store's columns, null where the file does not say. Raises `BadInputError` if nothing is readable."""


# Those that go by the first lines come before those that parse the whole file as JSON.
READERS: dict[str, Reader] = {"jsonl": jsonl, "asv": asv}


def read_file(path: Path, findings: Findings) -> tuple[str, pa.Table]:
    """The name of the file's format, and its rows."""
    source = Source(path)
    for name, reader in READERS.items():
        if reader.recognises(source):
            return name, reader.read(source, findings)
    raise BadInputError(f"this JSON is in none of the known formats ({', '.join(READERS)})")
