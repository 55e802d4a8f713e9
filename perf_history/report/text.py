"""Numbers and users' text as every report spells them."""

import json
import math
import re
import sys
import unicodedata
from typing import Any

from perf_history.model.limits import SECONDS

_SCALES = {
    SECONDS: ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}
# An entity is text to Markdown, where a backslash would not stop a table's `|` or inline HTML everywhere.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])")
# GitHub links mentions, issue numbers, emoji and URLs after it decodes entities; a zero-width space stops that.
_AUTOLINK_TRIGGER = re.compile(r"[@#]|:(?=\S)|(?<=www)\.|(?<=GH)-", re.IGNORECASE)


def printable(text: str) -> str:
    """One line, with control characters spelt out so that they cannot drive a terminal or break a table."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character)[0] in "CZ" and character != " " else character
        for character in text
    )


def markdown_text(text: str) -> str:
    """Text that stays text in a GitHub comment, in a table cell too."""
    unlinked = _AUTOLINK_TRIGGER.sub(lambda match: match[0] + "\u200b", printable(text))
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", unlinked)


def markdown_block(text: str, language: str = "") -> str:
    """A code block whose fence the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def format_value(value: float | None, unit: str, like: float | None = None) -> str:
    """Values shown together pass the same `like`, and so share a unit."""
    if value is None or not math.isfinite(value):
        return "-"
    scales = _SCALES.get(unit)
    if scales is None:
        return f"{value:.4g} {printable(unit)}".strip()
    factor, name = next((scale for scale in scales if abs(like or value) >= scale[0]), scales[-1])
    scaled = value / factor
    return f"{scaled:.4g} {name}" if abs(scaled) < 1e4 else f"{scaled:.0f} {name}"


def format_change(ratio: float | None) -> str:
    return "-" if ratio is None or not math.isfinite(ratio) else f"{ratio - 1:+.1%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def note(message: str) -> None:
    """Progress and warnings go to stderr, which leaves stdout to the result."""
    print(printable(message), file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
