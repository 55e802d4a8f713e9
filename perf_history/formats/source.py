"""A file that someone hands us: unpacked, decoded and within limits."""

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from perf_history.model.sheet import SheetOptions
from perf_history.system.errors import UserError
from perf_history.system.text import UTF_8, decode

MAX_FILE_BYTES = 512_000_000
MAX_JSON_BYTES = 128_000_000
MAX_LINE_CHARACTERS = 8_000_000
PACKED_SUFFIXES = {".gz", ".xz", ".bz2"}

_HEAD_BYTES = 100_000
_UNPACKERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"BZh91AY": bz2.open,
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"PAR1": "a Parquet file. To merge two stores, use `perf-history sync`, or copy one's runs/ into the other's",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull`",
}
_OPENING_FENCE = re.compile(rb"\s{0,100}```\w*")
_COMMENTS_ABOVE_JSON = re.compile(rb"(?:\s{0,100}+(?://|#)[^\n]{0,1000}+\n){1,100}(?=\s{0,100}[{\[])")


class BadInputError(Exception):
    """Why a file, line or value cannot be read. Whoever knows the place adds it."""


@dataclass
class ReadLog:
    """What reading has to tell the user besides the rows."""

    problems: list[str] = field(default_factory=list)  # each means that something was left out
    notes: list[str] = field(default_factory=list)
    # A file that names no timed device may still name its host, which serves unless the user names a machine.
    likely_machine: str | None = None
    inferred_axes: list[str] = field(default_factory=list)  # a sheet's parameters that nobody named as such
    doubtful_axes: list[str] = field(default_factory=list)  # those of them that look like something measured

    def problem(self, path: Path, cause: object) -> None:
        self.problems.append(f"{path}: {cause}" + ("" if str(cause).endswith((".", "?")) else "."))


class Source:
    def __init__(self, path: Path, encoding: str | None = None, sheet: SheetOptions | None = None) -> None:
        self.path, self.sheet = path, sheet or SheetOptions()
        try:
            decoded = decode(_unpacked(_read(path)), encoding)
        except UserError as error:
            raise BadInputError(str(error)) from None
        self.content = _without_wrapping(decoded.text.encode())
        self.remark = None if encoding or decoded.encoding == UTF_8 else decoded.remark()
        if not self.content or self.content.isspace():
            raise BadInputError("the file is empty. Restore or delete it")

    @property
    def stem(self) -> str:
        return stem_of(self.path)

    @cached_property
    def head(self) -> str:
        """The start of the text, to tell the format by."""
        return self.content[:_HEAD_BYTES].decode(errors="ignore").lstrip()

    def lines(self) -> Iterator[str]:
        """With their line ends."""
        text = io.TextIOWrapper(io.BytesIO(self.content), encoding="utf-8", newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise BadInputError(f"line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
            yield line

    @cached_property
    def document(self) -> Any:
        """The content as one JSON document."""
        if len(self.content) > MAX_JSON_BYTES:
            raise BadInputError(f"larger than the limit of {MAX_JSON_BYTES // 10**6} MB for one JSON document")
        # ImportError too: a runner that cannot install packages should not stop over a speed-up.
        with suppress(ImportError, ValueError, RecursionError):
            import msgspec

            return msgspec.json.decode(self.content)
        # Four times slower, but it takes the NaN that asv writes, and says on which line a fault lies.
        return parse_json(self.content.decode())


def stem_of(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in PACKED_SUFFIXES else path).stem


def parse_json(text: str, decoder: json.JSONDecoder | None = None) -> Any:
    try:
        return decoder.decode(text) if decoder else json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.rstrip() else ""
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w.+\\-]*\s*", text[error.pos :]):
            raise BadInputError(f"cut off at {line}byte {len(text.encode())}. Restore or delete it") from None
        raise BadInputError(f"not valid JSON at {line}column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise BadInputError("the JSON is nested too deeply") from None
    except (ValueError, ArithmeticError):
        raise BadInputError("a number in the JSON has too many digits") from None


def _read(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        _check_size(size)
        with path.open("rb") as file:
            # A pipe has no size.
            return file.read() if size else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError(error.strerror) from None


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadInputError(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Split it")


def _unpacked(content: bytes) -> bytes:
    for magic, unpacker in _UNPACKERS.items():
        if content.startswith(magic):
            try:
                content = unpacker(io.BytesIO(content)).read(MAX_FILE_BYTES + 1)
            except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
                raise BadInputError(f"cannot be unpacked: {error}") from None
            break
    _check_size(len(content))
    if content[257:263] in (b"ustar\0", b"ustar ") and content[99] == 0:
        raise BadInputError("this is a tar archive. Unpack it and import the folder")
    for magic, what in _NOT_TEXT.items():
        if content.startswith(magic):
            raise BadInputError(f"this is {what}")
    return content


def _without_wrapping(content: bytes) -> bytes:
    """Drops the fence around text copied from Markdown, and comments above JSON. Line numbers stay."""
    if fence := _OPENING_FENCE.match(content):
        content = b"\n" * fence[0].count(b"\n") + content[fence.end() :].rstrip().removesuffix(b"```")
    if comments := _COMMENTS_ABOVE_JSON.match(content):
        content = b"\n" * comments[0].count(b"\n") + content[comments.end() :]
    return content
