"""What a user says about the columns of a sheet."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perf_history.system.errors import UserError


@dataclass(frozen=True)
class SheetOptions:
    """Columns go by their titles. None leaves the answer to the sheet."""

    name: str | None = None
    values: tuple[str, ...] | None = None
    axes: tuple[str, ...] | None = None
    unit: str | None = None
    # The name of the base's file, where two are compared. Sheets that name no benchmark then both go by it.
    twin: str | None = None
    # In a comparison it does not: there the other side shows whether a column moves from run to run.
    stands_alone: bool = False
    # The setting `columns` is about a command's sheets, and not about those that `export` writes.
    spares_exports: bool = False

    @classmethod
    def checked(
        cls, name: str | None, value: str | Sequence[str] | None, axes: str | Sequence[str] | None, unit: str | None
    ) -> "SheetOptions":
        values = _titles(value)
        if values == () or any(text is not None and not text.strip() for text in (name, unit)):
            raise UserError("--name, --value and --unit cannot be blank.")
        return cls(name, values, _titles(axes), unit and unit.strip())

    @property
    def names_columns(self) -> bool:
        return (self.name, self.values, self.axes) != (None, None, None)

    def flags(self) -> dict[str, Any]:
        """As on the command line."""
        return {"--name": self.name, "--value": _listed(self.values), "--axes": _listed(self.axes), "--unit": self.unit}


def _titles(given: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    titles = (
        next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True)) if isinstance(given, str) else given
    )
    return tuple(dict.fromkeys(filter(None, map(str.strip, titles))))


def _listed(titles: tuple[str, ...] | None) -> str | None:
    # A lone comma is the empty list, and unlike an empty word it survives being printed as an option.
    return None if titles is None else ",".join(f'"{one}"' if "," in one else one for one in titles) or ","
