"""Gives the rows of an imported baseline the names of the cases whose suite declares theirs.

It happens on reading, so the baseline may be imported before the suite is first measured.
"""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from perf_history.analysis.history.triage import Accepted
from perf_history.formats.google_benchmark import split_name
from perf_history.formats.jsonl import jsonl_case
from perf_history.model.case import CaseId, encode_params

COLUMNS = ["benchmark", "params", "jsonl_identity"]


def declared_in(rows: pd.DataFrame) -> dict[CaseId, CaseId]:
    """The cases that have another name in JSONL or in a sheet, by that name."""
    declaring = rows.loc[rows["jsonl_identity"].notna(), COLUMNS].drop_duplicates(keep="last")
    named = ((jsonl_case(*row), CaseId(*row[:2])) for row in declaring.itertuples(index=False))
    return _unsplit(rows) | {name: case for name, case in named if name.benchmark != case.benchmark}


def _unsplit(rows: pd.DataFrame) -> dict[CaseId, CaseId]:
    """Stores hold rows of Google Benchmark's CSV whose arguments are still part of their name."""
    splits = {name: split_name(name) for name in rows["benchmark"].unique() if "/" in name}
    cases = {name: CaseId(stem, encode_params(params)) for name, (stem, params) in splits.items() if stem != name}
    if not cases:
        return {}
    stored = set(rows[list(CaseId._fields)].drop_duplicates().itertuples(index=False, name=None))
    return {CaseId(name, "{}"): case for name, case in cases.items() if case in stored}


def followed(accepted: Accepted, declared: Mapping[CaseId, CaseId]) -> Accepted:
    """What was accepted under a baseline's name stays accepted under the suite's."""
    ratios = dict(accepted.ratios)
    for key, ratio in accepted.ratios.items() if declared else ():
        if case := declared.get(jsonl_case(key.benchmark, key.params, None)):
            ratios.setdefault(key._replace(**case._asdict()), ratio)
    return replace(accepted, ratios=ratios)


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
