"""Judges two sets of stored rows against each other."""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from perf_history.analysis.verdicts.cases import (
    CaseVerdict,
    Side,
    metric_pairs,
    verdict_with_ratio,
    verdict_without_ratio,
)
from perf_history.analysis.verdicts.ratio import judge_stored
from perf_history.analysis.verdicts.sequential import SUITE_FALSE_ALARM_RATE
from perf_history.model.case import CaseId
from perf_history.model.limits import LimitRules

StoredRow = Mapping[Any, Any]


def sides_of(rows: pd.DataFrame, name_of: Callable[[StoredRow], CaseId]) -> dict[CaseId, Side]:
    oldest_first = rows.sort_values("measured_at", na_position="first", kind="stable")
    grouped: dict[CaseId, list[StoredRow]] = {}
    for row in oldest_first.astype(object).where(oldest_first.notna(), None).to_dict("records"):
        grouped.setdefault(name_of(row), []).append(row)
    return {case: _side(runs) for case, runs in grouped.items()}


def judge_sides(
    base: Mapping[CaseId, Side],
    head: Mapping[CaseId, Side],
    cases: Sequence[CaseId],
    rules: LimitRules,
    fail_on: Sequence[str],
    *,
    absence_is_removal: bool,
) -> list[CaseVerdict]:
    verdicts = []
    for case in cases:
        before, after = base.get(case), head.get(case)
        if before and after and before.status == after.status == "ok":
            verdicts.append(_judge(case, before, after, rules, fail_on, SUITE_FALSE_ALARM_RATE / len(cases)))
            continue
        verdict = verdict_without_ratio(case, before, after)
        if before is None and verdict.verdict == "new":
            verdict = replace(verdict, reason="the base has no result for it")
        elif verdict.verdict == "missing" and after is None and not absence_is_removal:
            verdict = replace(verdict, verdict="skipped", reason="the head has no result for it")
        verdicts.append(verdict)
    return verdicts


def _judge(case: CaseId, base: Side, head: Side, rules: LimitRules, fail_on: Sequence[str], tail: float) -> CaseVerdict:
    if base.unit != head.unit:
        return verdict_without_ratio(case, replace(base, status="skipped", reason=f"in {base.unit}", values=()), head)
    pairs = metric_pairs(case, base, head, rules)
    changes = {metric: judge_stored(pair.base, pair.head, pair.limits, tail) for metric, pair in pairs.items()}
    verdict = verdict_with_ratio(case, base, head, changes, rules, fail_on)
    # Unlike a gate's, these sides did not take turns under the same disturbance.
    if verdict.disturbance and verdict.verdict in ("slower", "faster"):
        return replace(verdict, verdict="undecided")
    if verdict.cause in ("benchmark", "method") and verdict.verdict in ("slower", "faster"):
        return replace(verdict, verdict="undecided", reason=f"not like for like: {verdict.reason}")
    return verdict


def _side(runs: Sequence[StoredRow]) -> Side:
    """As in the history: the `ok` runs at the newest version of the benchmark, and else the last word on it."""
    versions = [run["benchmark_version"] for run in runs if run["benchmark_version"]]
    current = [run for run in runs if not versions or run["benchmark_version"] in (None, versions[-1])]
    good = [run for run in current if run["status"] == "ok"]
    good = [run for run in good if not run.get("disturbance")] or good
    if not good:
        return Side(status=current[-1]["status"], reason=current[-1]["reason"], unit=current[-1]["unit"])

    def newest(column: str) -> Any:
        return next((run[column] for run in reversed(good) if run[column] is not None), None)

    return Side(
        status="ok",
        machine=good[-1]["machine"],
        unit=good[-1]["unit"],
        values=[value for run in good for value in _round_values(run)],
        host_costs=[run["host_cost_s"] for run in good if run["host_cost_s"]],
        peak_memory_bytes=newest("peak_memory_bytes"),
        kernel_hash=newest("kernel_hash"),
        benchmark_version=newest("benchmark_version"),
        method=newest("method"),
        toolchain=json.loads(newest("toolchain") or "{}"),
        disturbance=good[-1].get("disturbance"),
    )


def _round_values(run: StoredRow) -> list[float]:
    if run["samples"] is None or len(run["samples"]) < 2:
        return [float(run["value"])]
    return [float(statistics.median(samples)) for samples in run["samples"]]
