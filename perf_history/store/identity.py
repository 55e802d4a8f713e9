"""Tells which rows hold measurements that are stored already.

A measurement is its series, commit and outcome, never its file. Two that agree in these are still two where their
files state different times. The times in asv's files do not count, because it restamps whole rows.
"""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from perf_history.model.measurement import SERIES_COLUMNS
from perf_history.store import tables

IDENTITY_COLUMNS = [*SERIES_COLUMNS, "commit", "status", "value"]
COLUMNS = [*IDENTITY_COLUMNS, "stated_at"]

# 64-bit hashes: the chance that any of a million new rows is mistaken for one of a million stored is 1 in 10^7.
_Keys = NDArray[np.uint64]


def unseen(rows: pa.Table, stored: pa.Table, *, from_asv: bool) -> pa.Table:
    """The `rows` that `stored` lacks.

    Other formats may list one value twice because it was measured twice. asv holds one value per case and commit,
    so there a repeat is a copied file. And its result files do not name their axes: a value may be stored under
    names that `benchmarks.json` has since changed or dropped.
    """
    new_keys = keys(rows)
    fresh = ~pd.Index(new_keys).duplicated() if from_asv else np.ones(len(rows), bool)
    if len(stored):
        stored_keys = keys(stored)
        is_known = pd.Index(new_keys).isin(stored_keys)
        if is_known.any() and rows["stated_at"].null_count < len(rows):
            is_known &= (
                ~is_stamped(rows)
                | pd.Index(new_keys).isin(stored_keys[~is_stamped(stored)])
                | pd.Index(stamped(new_keys, rows)).isin(stamped(stored_keys, stored))
            )
        fresh &= ~is_known
        if from_asv and fresh.any():
            unmatched = stored.filter(~pd.Index(stored_keys).isin(new_keys))
            fresh &= ~pd.Index(keys(without_axis_names(rows))).isin(keys(without_axis_names(unmatched)))
    return rows if fresh.all() else rows.filter(fresh)


def keys(rows: pa.Table) -> _Keys:
    # asv has one word, null, for `failed` and `wrong`.
    outcome = tables.map_texts(rows["status"], lambda status: "failed" if status == "wrong" else status)
    frame = tables.to_frame(tables.with_column(rows, "status", outcome), IDENTITY_COLUMNS, categorical=True)
    return np.asarray(pd.util.hash_pandas_object(frame, index=False), np.uint64)


def is_stamped(rows: pa.Table) -> NDArray[np.bool_]:
    return np.asarray(rows["stated_at"].is_valid())


def stamped(row_keys: _Keys, rows: pa.Table) -> _Keys:
    """The keys, told apart by the time that each row's file states."""
    return row_keys ^ pd.util.hash_array(rows["stated_at"].cast(pa.int64()).fill_null(0).to_numpy())


def are_two_runs(rows: pa.Table, others: pa.Table) -> bool:
    """Whether they have some case and commit in common, but none of its values. Then neither is a copy of the other."""
    cases, other_cases = (
        pd.util.hash_pandas_object(tables.to_frame(one, [*SERIES_COLUMNS, "commit"], categorical=True), index=False)
        for one in (rows, others)
    )
    agreeing = cases[pd.Index(keys(rows)).isin(keys(others))]
    return bool((cases.isin(other_cases) & ~cases.isin(agreeing)).any())


def without_axis_names(rows: pa.Table) -> pa.Table:
    values = tables.map_texts(rows["params"], lambda params: repr(sorted(map(repr, json.loads(params).values()))))
    return tables.with_column(rows, "params", values)
