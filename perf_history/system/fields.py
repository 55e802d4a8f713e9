"""Checks what people write in a JSON or TOML file, or give as an option."""

import numbers
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from perf_history.system.errors import UserError, suggestion


@dataclass(frozen=True)
class Fields:
    """One object of a file. An absent field reads as None."""

    values: Mapping[str, Any]
    place: str = ""  # stands before a field's name in errors
    keys: Collection[str] | None = None  # where no others are allowed

    def __post_init__(self) -> None:
        for key in self.values:
            if self.keys is not None and key not in self.keys:
                raise self.error(f"{key} is not a known key. {suggestion(key.lower(), self.keys)}")

    def value(self, key: str, kind: Any, wanted: str) -> Any:
        value = self.values.get(key)
        if value is not None and (not isinstance(value, kind) or isinstance(value, bool)):
            raise self.refusal(key, wanted)
        return value

    def section(self, key: str, keys: Collection[str] | None = None) -> "Fields":
        return Fields(self.value(key, dict, "an object") or {}, f"{self.place}{key}.", keys)

    def sections(self, key: str, keys: Collection[str]) -> Iterator["Fields"]:
        listed = self.values.get(key, [])
        for number, values in enumerate(listed if isinstance(listed, list) else [listed], start=1):
            if not isinstance(values, dict):
                raise self.error(f"{key} must be a list of tables, as under [[{key}]].")
            yield Fields(values, f"{self.place}{key} {number}: ", keys)

    def text(self, key: str) -> str | None:
        text: str | None = self.value(key, str, "text in quotes")
        return text

    def required_text(self, key: str) -> str:
        if (text := self.text(key)) is None:
            raise self.error(f"{key} is missing.")
        return text

    def texts(self, key: str, among: Collection[str] | None = None) -> tuple[str, ...] | None:
        value = self.value(key, list | tuple | str, "a list of strings")
        items = [value] if isinstance(value, str) else value
        for item in items or ():
            if not isinstance(item, str):
                raise self.refusal(key, "a list of strings")
            if among is not None and item not in among:
                raise self.error(f"{key} cannot hold {item!r}. {suggestion(item, among)}")
        return None if items is None else tuple(items)

    def number(self, key: str) -> float | None:
        value: float | None = self.value(key, numbers.Real, "a number")
        if value is not None and not 0 <= value < 1e15:
            raise self.refusal(key, "a finite number, not negative")
        return value

    def positive(self, key: str) -> float | None:
        if (value := self.number(key)) == 0:
            raise self.refusal(key, "above zero")
        return value

    def refusal(self, key: str, wanted: str) -> UserError:
        return self.error(f"{key} must be {wanted}, not {self.values[key]!r}.")

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.place}{cause}")
