"""Gives the rows of an imported baseline the names of the cases whose suite declares theirs.

It happens on reading, so the baseline may be imported before the suite is first measured.
"""

from collections.abc import Mapping

import pandas as pd

from perf_history.formats.jsonl import jsonl_case
from perf_history.model.case import CaseId

COLUMNS = ["benchmark", "params", "jsonl_identity"]


def declared_in(rows: pd.DataFrame) -> dict[CaseId, CaseId]:
    """The cases that have another name in JSONL, by that name."""
    declaring = rows.loc[rows["jsonl_identity"].notna(), COLUMNS].drop_duplicates(keep="last")
    named = ((jsonl_case(*row), CaseId(*row[:2])) for row in declaring.itertuples(index=False))
    return {name: case for name, case in named if name.benchmark != case.benchmark}


def joined(rows: pd.DataFrame, declared: Mapping[CaseId, CaseId]) -> pd.DataFrame:
    is_foreign = (rows["origin"] == "import") & rows["benchmark"].isin({name.benchmark for name in declared})
    if not is_foreign.any():
        return rows
    codes, cases = pd.MultiIndex.from_frame(rows.loc[is_foreign, list(CaseId._fields)]).factorize()
    renamed = [declared.get(jsonl_case(name, params, None), (name, params)) for name, params in cases]
    columns = {}
    for index, name in enumerate(CaseId._fields):
        column = rows[name].astype(object)
        column[is_foreign] = pd.Index([case[index] for case in renamed])[codes].to_numpy()
        columns[name] = column.astype("category" if isinstance(rows[name].dtype, pd.CategoricalDtype) else str)
    return rows.assign(**columns)
