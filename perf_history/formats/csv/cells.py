"""Cells that hold nothing, and cells that a spreadsheet would run as a formula."""

import re

# Leading quotes count too, so that guarding can be undone exactly.
_FORMULA = re.compile(r"[\s']*[=+\-@\uff1d\uff0b\uff0d\uff20]|'*[\t\r]")
_NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "null", "none"}


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def is_blank(text: str) -> bool:
    return text.strip().lower() in _NO_VALUE
