"""Leaves out, on reading, what was imported more than once.

An import passes over what its own store holds. Stores that were filled apart and then merged can still hold one
measurement in several files, and files never change, so reading does what importing into one store would have done.
"""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from perf_history.store import identity, tables

COLUMNS = [*identity.COLUMNS, "origin", "measured_at", "benchmark_version", tables.FILE]
# asv keeps a time to the millisecond.
_ROUNDING = pd.Timedelta(milliseconds=1)

_Mask = NDArray[np.bool_]


def without_repeats(rows: pa.Table) -> pa.Table:
    imported = tables.is_among(rows["origin"], ["import"]).to_numpy()
    if not imported.any():
        return rows
    # Names start with the time of writing, so every copy of a store agrees on which file came first.
    files = tables.to_frame(rows, [tables.FILE], categorical=True)[tables.FILE].cat.codes.to_numpy().astype(np.int32)
    suspects = _sharing_a_commit(rows, files, imported)
    if not suspects.any():
        return rows
    repeated = np.zeros(len(rows), bool)
    repeated[suspects] = _repeated(rows.select(COLUMNS).filter(suspects), files[suspects], imported[suspects])
    return rows.filter(~repeated) if repeated.any() else rows


def _sharing_a_commit(rows: pa.Table, files: NDArray[np.int32], imported: _Mask) -> _Mask:
    """The rows of each machine and commit that lie in several files, with an import among them. Most do not."""
    commits, machines = (rows[name].combine_chunks().indices.fill_null(0).to_numpy() for name in ("commit", "machine"))
    # Rows come in long stretches that agree in all of this, and one row can stand for its stretch.
    is_start = np.zeros(len(rows), bool)
    is_start[0] = True
    for column in (commits, machines, files, imported):
        is_start[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(is_start)
    groups = pd.DataFrame({"file": files[starts], "imported": imported[starts]}).groupby(
        [commits[starts], machines[starts]]
    )
    shared = (groups["file"].transform("nunique") > 1) & groups["imported"].transform("any")
    return np.repeat(shared.to_numpy(bool), np.diff(starts, append=len(rows)))


def _repeated(rows: pa.Table, files: NDArray[np.int32], imported: _Mask) -> _Mask:
    keys = identity.keys(rows)
    measured_at = rows["measured_at"].to_pandas()

    def follows(earlier: _Mask, groups: NDArray[np.uint64]) -> "pd.Series[bool]":
        return pd.Series(files).where(imported & earlier).groupby(groups).transform("min") < files

    is_stamped = identity.is_stamped(rows)
    in_a_later_file = follows(~is_stamped, keys) | follows(is_stamped, identity.stamped(keys, rows))
    in_a_later_file |= follows(is_stamped, keys) & ~is_stamped
    # A benchmark that counts gives the same value again. What was measured before our own run is not a copy of it.
    ours = pd.Series(~imported).groupby(keys).transform("any")
    our_time = measured_at.where(~imported).groupby(keys).transform("min")
    copies_ours = ours & ~(measured_at < our_time - _ROUNDING)
    repeated: _Mask = imported & (in_a_later_file | copies_ours | _under_other_axis_names(rows, files)).to_numpy()
    return repeated


def _under_other_axis_names(rows: pa.Table, files: NDArray[np.int32]) -> "pd.Series[bool]":
    """asv's result files do not name their axes, so two stores may have read one file with different names."""
    frame = tables.to_frame(rows, ["benchmark_version", "measured_at"], categorical=True)
    frame["key"] = identity.keys(identity.without_axis_names(rows))
    is_stamped = frame.notna().all(axis="columns")
    names = tables.map_texts(rows["params"], lambda params: repr(sorted(json.loads(params))))
    frame = frame.assign(file=files, names=names.indices.to_numpy())[is_stamped].sort_values("file", kind="stable")
    first = frame.groupby(["key", "benchmark_version", "measured_at"], observed=True).transform("first")
    renamed = (frame["file"] != first["file"]) & (frame["names"] != first["names"])
    return renamed.reindex(is_stamped.index, fill_value=False)
