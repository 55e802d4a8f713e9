"""`benchmarks.json`, which alone holds the names of a benchmark's axes and its unit."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perf_history.formats.source import BadInputError, Source
from perf_history.model.case import axis_names, decode_repr, encode_params
from perf_history.model.units import unit_from_name

CATALOG_FILE = "benchmarks.json"
MAX_CASES_PER_BENCHMARK = 100_000
# asv's cases form a full grid. This stands on an axis for the cases that have no such parameter.
UNSET = "<unset>"

Axes = list[list[str]]


@dataclass(frozen=True)
class Grid:
    """A benchmark's axes: their names, and each one's values as reprs."""

    names: list[str]
    axes: Axes

    def cases(self) -> list[str]:
        """Each case's encoded parameters, in the order of asv's result lists."""
        if (size := math.prod(map(len, self.axes))) > MAX_CASES_PER_BENCHMARK:
            raise BadInputError(f"its axes make {size:,} cases; the limit is {MAX_CASES_PER_BENCHMARK:,}")
        choices = [
            [None if text == UNSET else (name, decode_repr(text)) for text in axis]
            for name, axis in zip(self.names, self.axes, strict=True)
        ]
        return [encode_params(dict(filter(None, case))) for case in itertools.product(*choices)]

    def extended(self, cases: Iterable[str]) -> "Grid":
        """With the values that `cases` need on these axes."""
        decoded = [json.loads(params) for params in cases]
        axes = []
        for name, axis in zip(self.names, self.axes, strict=True):
            have = {_identity(text) for text in axis}
            needed = dict.fromkeys(_repr(params[name]) if name in params else UNSET for params in decoded)
            axes.append([*axis, *(text for text in needed if _identity(text) not in have)])
        return Grid(self.names, axes)


class BenchmarkList:
    def __init__(self, descriptions: Mapping[str, Any]) -> None:
        self.descriptions = {name: entry for name, entry in descriptions.items() if isinstance(entry, dict)}

    @classmethod
    def read(cls, results_dir: Path) -> "BenchmarkList":
        path = results_dir / CATALOG_FILE
        document = Source(path).document if path.exists() else {}
        if not isinstance(document, dict):
            raise BadInputError("expected a JSON object of benchmarks")
        return cls(document)

    def unit(self, benchmark: str) -> str:
        unit = self.descriptions.get(benchmark, {}).get("unit")
        return unit if isinstance(unit, str) and unit else unit_from_name(benchmark)

    def grid(self, benchmark: str) -> Grid:
        description = self.descriptions.get(benchmark, {})
        axes = checked_axes(description.get("params"))
        names = description.get("param_names")
        listed = [str(name) for name in names[: len(axes)]] if isinstance(names, list) else []
        return Grid(axis_names(listed, len(axes)), axes)

    def name_axes(self, benchmark: str, axes: Axes) -> Grid:
        """Names the axes of a result, which may date from before they were reordered, added or removed."""
        listed = self.grid(benchmark)
        sharing = [[index for index, other in enumerate(listed.axes) if set(axis) & set(other)] for axis in axes]
        in_place = all(index in candidates for index, candidates in enumerate(sharing))
        moved = [candidates[0] for candidates in sharing if len(candidates) == 1]
        if not in_place and len(set(moved)) == len(axes):
            return Grid([listed.names[index] for index in moved], axes)
        if len(axes) == len(listed.axes):
            return Grid(listed.names, axes)
        names = [
            listed.names[index] if index in candidates else f"param{index + 1}"
            for index, candidates in enumerate(sharing)
        ]
        return Grid(axis_names(names, len(axes)), axes)


def checked_axes(axes: Any) -> Axes:
    axes = axes or []
    if not isinstance(axes, list) or not all(isinstance(axis, list) for axis in axes):
        raise BadInputError("its params are not a list of lists")
    if not all(isinstance(text, str | int | float) for axis in axes for text in axis):
        raise BadInputError("its params hold something other than reprs")
    return [[str(text) for text in axis] for axis in axes]


def _repr(value: Any) -> str:
    text = repr(value)
    return value if isinstance(value, str) and decode_repr(text) != value else text


def _identity(text: str) -> str:
    return text if text == UNSET else json.dumps(decode_repr(text), sort_keys=True)
