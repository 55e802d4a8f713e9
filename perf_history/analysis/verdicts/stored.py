"""Judges two sets of stored rows against each other."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd

from perf_history.analysis.history.points import meaningless, points_from
from perf_history.analysis.verdicts.cases import CaseVerdict, metric_pairs, verdict_with_ratio, verdict_without_ratio
from perf_history.analysis.verdicts.ratio import judge_stored
from perf_history.analysis.verdicts.sequential import SUITE_FALSE_ALARM_RATE
from perf_history.model.case import CaseId
from perf_history.model.causes import INCOMPARABLE
from perf_history.model.limits import LimitRules
from perf_history.model.measurement import Measurement, combined
from perf_history.model.methods import are_sum_and_span


def measurements_of(rows: pd.DataFrame, cases: Sequence[CaseId]) -> dict[CaseId, Measurement]:
    """One commit's runs, combined as for a point of the history. `cases` names each row."""
    # A gap in the history, but here it would pass for a case that was not measured.
    rows = rows.assign(
        status=rows["status"].mask(is_bad := meaningless(rows), "failed"),
        reason=rows["reason"].mask(is_bad, "the stored value cannot be true"),
    )
    numbers = {case: number for number, case in enumerate(dict.fromkeys(cases))}
    series_of = np.array([numbers[case] for case in cases], dtype=np.intp)
    counted, points = points_from(rows, np.ones(len(rows), dtype=bool), series_of, np.zeros_like(series_of))
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    runs = [Measurement.from_columns(cast(dict[str, Any], records[row])) for row in counted]
    return {cases[counted[start]]: combined(runs[start:stop]) for start, stop in pairwise(points.row_edges)}


def judge_sides(
    base: Mapping[CaseId, Measurement],
    head: Mapping[CaseId, Measurement],
    cases: Sequence[CaseId],
    rules: LimitRules,
    fail_on: Sequence[str],
    *,
    absence_is_removal: bool,
    passing_hosts: Container[str] = (),
) -> list[CaseVerdict]:
    verdicts = []
    for case in cases:
        before, after = base.get(case), head.get(case)
        if before and after and (pairs := metric_pairs(case, before, after, rules)):
            changes = {name: judge_stored(pair, SUITE_FALSE_ALARM_RATE / len(cases)) for name, pair in pairs.items()}
            verdict = verdict_with_ratio(case, before, after, changes, rules, fail_on, passing_hosts)
            verdicts.append(_doubted(verdict, are_sum_and_span(before.method, after.method)))
            continue
        verdict = verdict_without_ratio(case, before, after)
        if before is None and verdict.verdict == "new":
            verdict = replace(verdict, reason="the base has no result for it")
        elif verdict.verdict == "missing" and after is None and not absence_is_removal:
            verdict = replace(verdict, verdict="skipped", reason="the head has no result for it")
        verdicts.append(verdict)
    return verdicts


def _doubted(verdict: CaseVerdict, is_sum_against_span: bool) -> CaseVerdict:
    """Unlike a gate's, these sides did not take turns under one disturbance, benchmark and timer."""
    is_doubtful = verdict.disturbance or verdict.cause in INCOMPARABLE
    # The sum of overlapping kernels can equal the span of the same kernels in turn.
    hides_a_change = is_sum_against_span and verdict.cause in INCOMPARABLE and verdict.verdict == "same"
    if not (verdict.change and (hides_a_change or (is_doubtful and verdict.verdict in ("slower", "faster")))):
        return verdict
    change = replace(verdict.change, is_suspect=verdict.verdict == "slower", is_probably_worse=False)
    reason = verdict.reason if verdict.disturbance else f"not like for like: {verdict.reason}"
    return replace(verdict, verdict="undecided", change=change, reason=reason)
