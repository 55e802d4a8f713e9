"""Says what else changed where a series did."""

import json
from dataclasses import dataclass
from typing import Literal

import numpy as np

from perf_history.analysis.history.series import History, Series

Cause = Literal["method", "benchmark", "toolchain", "kernel", "host", "unknown"]

# The first that changed is the cause: a new way of measuring hides all else, and a new compiler writes a new kernel.
COLUMN_OF: dict[Cause, str] = {
    "method": "method",
    "benchmark": "benchmark_version",
    "toolchain": "toolchain",
    "kernel": "kernel_hash",
    "host": "host",
}
_HOST_WINDOW = 6


@dataclass(frozen=True)
class Difference:
    cause: Cause
    subject: str  # the tool's name for a toolchain, and else the cause again
    old: str
    new: str


def differences(history: History, series: Series, before: int, after: int) -> tuple[Difference, ...]:
    """What differs between two points, likeliest cause first. What either side did not record is no difference."""
    old_rows, new_rows = history.rows_of(before), history.rows_of(after)
    found: list[Difference] = []
    for cause, column in COLUMN_OF.items():
        old, new = history.labels(column, old_rows), history.labels(column, new_rows)
        if not old or not new or old[0] == new[0]:
            continue
        if old[-1] == new[-1] and _shows_in_last_runs(history, before, after):
            continue  # measured again under one setup, the change is still there
        if cause == "toolchain":
            found += _changed_tools(old[0], new[0])
        elif cause != "host" or _keeps_its_host(history, series, after):
            found.append(Difference(cause, cause, old[0], new[0]))
    return tuple(found)


def _shows_in_last_runs(history: History, before: int, after: int) -> bool:
    values = history.rows["value"].to_numpy()
    (old_first, old_last), (new_first, new_last) = (values[history.rows_of(p)[[0, -1]]] for p in (before, after))
    return bool((new_last - old_last) * np.sign(new_first - old_first) > abs(new_first - old_first) / 2)


def _changed_tools(old_text: str, new_text: str) -> list[Difference]:
    old, new = versions_in(old_text), versions_in(new_text)
    return [
        Difference("toolchain", tool, old[tool], new[tool]) for tool in old if new.get(tool, old[tool]) != old[tool]
    ]


def versions_in(toolchain: str) -> dict[str, str]:
    try:
        versions = json.loads(toolchain)
    except (ValueError, RecursionError):
        versions = None
    if not isinstance(versions, dict):
        return {"toolchain": toolchain}
    return {tool: str(version) for tool, version in versions.items() if version is not None}


def _keeps_its_host(history: History, series: Series, point: int) -> bool:
    """Where every run gets a fresh host name, a new one explains nothing."""
    nearby = slice(max(series.points.start, point - _HOST_WINDOW), min(series.points.stop, point + _HOST_WINDOW))
    hosts = history.labels("host", history.newest_rows[nearby])
    return len(set(hosts)) <= max(2, len(hosts) // 3)
