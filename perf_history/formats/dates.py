"""Dates as people and spreadsheets write them. One without a time zone is taken as UTC."""

import re
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

from perf_history.formats.source import BadInputError

_LONGEST_DATE = 100
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d\d)(?!\d)")
_UNIX_TIME = re.compile(r"(\d{9,10})(\.\d+)?|(\d{12,13})")
# Parsed against two defaults, a date that leaves out its day, month or year comes out different.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """What a column's dates show about `01/02/2024`. None where they show nothing, or both."""
    matches = [match for text in texts if (match := _DAY_AND_MONTH.match(text))]
    shown = {int(match[1]) > 12 for match in matches if int(match[1]) > 12 or int(match[3]) > 12}
    return shown.pop() if len(shown) == 1 else None


@lru_cache(maxsize=4096)
def parse_date(text: str | None, day_first: bool | None = None) -> datetime | None:
    if not text:
        return None
    try:
        moment = _parsed(text.strip(), day_first)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError, parser.UnknownTimezoneWarning):
        raise BadInputError(f"{text!r:.60} is not a date. Write it as 2024-01-31 or 2024-01-31T14:30:00Z") from None


def date_if_readable(text: object) -> datetime | None:
    """For a tool's own note of when it ran, which older versions write in the machine's locale."""
    try:
        return parse_date(text) if isinstance(text, str) else None
    except BadInputError:
        return None


def _parsed(text: str, day_first: bool | None) -> datetime:
    if len(text) > _LONGEST_DATE:
        raise ValueError(text)
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if unix[3] else 1), UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = re.sub(r"^(\d{4})\u5e74(\d+)\u6708(\d+)\u65e5", r"\1-\2-\3 ", text)
    if re.fullmatch(r"[\d.,]+", text) and text.count(".") != 2:
        raise ValueError(text)
    match = _DAY_AND_MONTH.match(text)
    if match and day_first is None:
        first, second = int(match[1]), int(match[3])
        if match[2] != "." and first != second and max(first, second) <= 12:
            raise BadInputError(f"the date {text!r} may have its day or its month first. Write it as 2024-01-31")
        day_first = match[2] == "."
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        swap = bool(match and day_first)
        readings: set[datetime] = {parser.parse(text, default=day, dayfirst=swap) for day in _DEFAULTS}
    if len(readings) > 1:
        raise ValueError(text)
    return readings.pop()
