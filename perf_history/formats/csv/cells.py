"""Single cells: blank ones, parameters, and text that a spreadsheet would run as a formula."""

import re
from typing import Any

from perf_history.formats.numbers import NumberStyle
from perf_history.formats.source import BadInputError
from perf_history.model.case import decode_repr

# Leading quotes count too, so that guarding can be undone exactly.
_FORMULA = re.compile(r"[\s']*[=+\-@\uff1d\uff0b\uff0d\uff20]|'*[\t\r]")
_FULL_WIDTH_DIGITS = {0xFEE0 + ord(character): character for character in "0123456789."}
_NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "null", "none"}


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def is_blank(text: str) -> bool:
    return text.strip().lower() in _NO_VALUE


def parameter(text: str, numbers: NumberStyle) -> Any:
    """A spreadsheet may show 4096 as `4,096` or `4096.00`; `64,64` in a comma-separated file is a shape."""
    text = text.translate(_FULL_WIDTH_DIGITS) if re.fullmatch(r"[\d.\uff0e]+", text) else text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_shape = re.fullmatch(r"\d+,(\d\d?|\d{4,})", text) and "," not in numbers.decimal_marks
    if not is_shape and re.fullmatch(r"[-+\u2212]?(0|[1-9][\d\s'\u2019]*)([.,]\d+)*([eE][-+]?\d\d?)?", text):
        try:
            number = numbers.quantity(text)[0]
        except BadInputError:
            if re.fullmatch(r"\d+[.,]\d{3}", text):
                raise
            return text
        return int(number) if number == number.to_integral_value() else float(number)
    return literal(text)


def literal(text: str) -> Any:
    return decode_repr(text) if text[:1] in "'\"([{-0123456789" or text in ("True", "False", "None") else text
