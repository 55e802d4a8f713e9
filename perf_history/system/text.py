"""Bytes as text, and text that is safe to show."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from perf_history.system.errors import UserError, prefixed
from perf_history.system.progress import LOG

UTF_8 = "utf_8"
# What editors and spreadsheets save, in the West and in China. Among all code pages, short files are guessed wrongly.
_ENCODINGS = [
    UTF_8,
    *(f"utf_{bits}{order}" for bits in (16, 32) for order in ("", "_le", "_be")),
    "cp1252",
    "gb18030",
    "gb2312",
]


class Decoded(NamedTuple):
    text: str
    encoding: str

    def remark(self) -> str:
        """Short texts can be guessed wrongly, so the reader is shown a piece."""
        example = f" ({word[0]!r})" if (word := re.search(r"[^\0-\x7f]{1,20}", self.text)) else ""
        return f"not UTF-8, so it was read as {self.encoding}{example}"


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    """The text of a file that a person or another tool has saved. `encoding` overrules the guess."""
    from charset_normalizer import from_bytes

    if not encoding:
        guesses = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
        best = min(guesses, key=_unlikelihood, default=None)
        encoding = best.encoding if best else UTF_8
    try:
        # Files that were joined keep each one's byte order mark.
        return Decoded(re.sub("\ufeff(?<![^\n]\ufeff)", "", content.decode(encoding)), encoding)
    except LookupError:
        raise UserError(f"there is no text encoding {encoding!r}. Try utf-8, cp1252 or gb18030.") from None
    except UnicodeError as error:
        raise UserError(f"this is not {encoding} text ({error}). Save the file as UTF-8.") from None


def _unlikelihood(guess: Any) -> tuple[bool, float, bool]:
    """Alone, the library would misread odd names in valid UTF-8, and take a Western µs for rare Chinese."""
    fits = guess.could_be_from_charset
    return UTF_8 not in fits or "\0" in str(guess), round(guess.chaos, 2), fits == ["gb18030"]


def read_text(path: Path, most_bytes: int) -> str:
    with path.open("rb") as file:
        return limited_text(file.read(most_bytes + 1), most_bytes, str(path))


def limited_text(content: bytes, most_bytes: int, label: str) -> str:
    if len(content) > most_bytes:
        raise UserError(f"{label}: larger than the limit of {most_bytes:,} bytes. Is this the right file?")
    with prefixed(label):
        decoded = decode(content)
    if not decoded.encoding.startswith("utf"):
        LOG.warning(f"{label}: {decoded.remark()}. If that is wrong, save it as UTF-8.")
    return decoded.text


def storable(text: str) -> str:
    """Without the half characters that stand for undecodable bytes in arguments and file names."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """One line, with control characters spelt out so that they cannot drive a terminal or break a table."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    """Options as they are typed. One that has several values is repeated, and None and False are left out."""
    words = []
    for flag, given in flags.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words += [flag] if value is True else [flag, str(value)]
    return words


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:200]
