"""Spells data for the pages. `static/base/unpacking.js` reads it back."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from perf_history.analysis.steps.noise import Floats, Indices

Document = dict[str, Any]

# A run costs about as many characters as four numbers in base64.
_SHORTEST_MEAN_RUN = 4
_FLOAT32 = np.finfo(np.float32)


def script(name: str, document: Document) -> str:
    """Data as a call, because a page opened from a file may load scripts but not fetch JSON."""
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'receive("{name}",{text});\n'


def table(records: Sequence[Mapping[str, Any]]) -> Document:
    """Records that have the same keys, with the keys stated once."""
    return {"keys": list(records[0]) if records else [], "rows": [list(record.values()) for record in records]}


def rounded(value: float | None, digits: int = 5) -> float | None:
    if value is None or not np.isfinite(value):
        return None
    short = float(f"{value:.{digits}g}")
    return short if np.isfinite(short) else float(value)


def numbers(column: Floats | Indices, *, exact: bool = False) -> Document:
    """Runs of equal values where they are long, and else little-endian binary: to seven digits unless `exact`."""
    differs = column[1:] != column[:-1]
    if column.dtype.kind == "f":
        is_absent = ~np.isfinite(column)
        differs &= ~(is_absent[1:] & is_absent[:-1])
    if np.count_nonzero(differs) * _SHORTEST_MEAN_RUN < len(column):
        starts = np.append(0, np.flatnonzero(differs) + 1)
        values = [value if np.isfinite(value) else None for value in column[starts].tolist()]
        return {"length": len(column), "values": values, "starts": starts.tolist()}
    kind = "i4" if column.dtype.kind != "f" else "f8" if exact or not _fits_float32(column) else "f4"
    return {
        "length": len(column),
        "type": kind,
        "base64": base64.b64encode(column.astype(f"<{kind}").tobytes()).decode(),
    }


def by_position(column: Floats, positions: Indices) -> Document:
    """What all cases of a run share, such as a ceiling, is stated once for each commit where that loses nothing."""
    shared = np.full(positions.max() + 1, np.nan)
    shared[positions] = column
    if len(shared) < len(column) and np.array_equal(shared[positions], column, equal_nan=True):
        return {**numbers(shared, exact=True), "byPosition": True}
    return numbers(column, exact=True)


def indices(column: Indices) -> Document:
    """Where they mostly go up by one, as positions do, their distance from 0, 1, 2... has long runs."""
    steps = np.diff(column)
    if np.count_nonzero(steps == 1) <= np.count_nonzero(steps == 0):
        return numbers(column)
    return {**numbers(column - np.arange(len(column))), "counting": True}


def texts(codes: Indices, names: Sequence[str]) -> Document:
    """Only the names that occur, in that order. A negative code is no text."""
    local, used = pd.factorize(codes)
    return {**indices(local), "names": [names[code] if code >= 0 else None for code in used.tolist()]}


def _fits_float32(column: Floats | Indices) -> bool:
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return bool(((sizes > _FLOAT32.tiny) & (sizes < _FLOAT32.max)).all())
