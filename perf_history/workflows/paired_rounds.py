"""Alternates the rounds of two commits on one device."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from perf_history.analysis.verdicts.cases import (
    CaseVerdict,
    Side,
    after_second_opinion,
    metric_pairs,
    verdict_with_ratio,
    verdict_without_ratio,
)
from perf_history.analysis.verdicts.sequential import Pair, settle
from perf_history.measure.devices.base import Device
from perf_history.measure.record import Record
from perf_history.measure.session import Session, Tick
from perf_history.model.case import CaseId
from perf_history.model.limits import LimitRules
from perf_history.report.progress import stage
from perf_history.report.text import count, note
from perf_history.workflows.measuring import prepare


class PairedRounds:
    """`fallback` is the base's code with the base's own suite, for cases that the head's suite cannot run on it."""

    def __init__(
        self, base: Session, head: Session, rules: LimitRules, *, brief: bool, fallback: Session | None = None
    ) -> None:
        self._base, self._head, self._fallback = base, head, fallback
        self._rules, self._brief = rules, brief
        self._on_fallback: set[CaseId] = set()
        self.block_seconds: list[float] = []

    def judge(self, cases: Sequence[CaseId], budget_s: float | None, fail_on: Sequence[str] = ()) -> list[CaseVerdict]:
        prepare(self._base, cases, " of the base")
        prepare(self._head, cases, " of the head")
        changes = settle(self, cases, budget_s)
        return [
            verdict_with_ratio(case, *self._sides(case), changes[case], self._rules, fail_on)
            if case in changes
            else verdict_without_ratio(case, *self._present_sides(case))
            for case in cases
        ]

    def measure_block(self, cases: list[CaseId]) -> float:
        start = time.monotonic()
        done = 2 * len(self.block_seconds)
        with stage(f"rounds {done + 1}-{done + 2} of each side, {count(len(cases), 'case')}", 4 * len(cases)) as tick:
            # Base, head, head, base: a steady drift costs both sides the same.
            self._base_round(cases, tick)
            self._head.run_round(cases, brief=self._brief, tick=tick)
            comparable = [case for case in cases if self.pairs(case)]
            self._head.run_round(comparable, brief=self._brief, tick=tick)
            self._base_round(comparable, tick)
        self.block_seconds.append(time.monotonic() - start)
        return self.block_seconds[-1]

    def pairs(self, case: CaseId) -> Mapping[str, Pair]:
        base, head = self._sides(case)
        return metric_pairs(case, base, head, self._rules) if base.status == head.status == "ok" else {}

    def kernel_sources(self) -> dict[str, str]:
        sessions = filter(None, (self._base, self._head, self._fallback))
        records = (record for session in sessions for record in session.records.values())
        return {
            record.kernel_hash: record.kernel_source
            for record in records
            if record.kernel_hash and record.kernel_source
        }

    def _base_round(self, cases: Sequence[CaseId], tick: Tick) -> None:
        self._base.run_round(cases, brief=self._brief, tick=tick)
        if self._fallback is None:
            return
        never_ran = [case for case in cases if not self._base.records[case].rounds and case not in self._on_fallback]
        if newcomers := [case for case in never_ran if case in self._fallback.catalog.cases]:
            self._fallback.prepare(newcomers)
            self._on_fallback.update(newcomers)
        self._fallback.run_round([case for case in cases if case in self._on_fallback], brief=self._brief, tick=tick)

    def _base_session(self, case: CaseId) -> Session:
        return self._fallback if self._fallback and case in self._on_fallback else self._base

    def _sides(self, case: CaseId) -> tuple[Side, Side]:
        base, head = _side(self._base_session(case).records[case]), _side(self._head.records[case])
        if base.status == head.status == "ok" and base.unit != head.unit:
            base = replace(base, status="skipped", reason=f"it measured {base.unit} there", values=())
        return base, head

    def _present_sides(self, case: CaseId) -> tuple[Side | None, Side | None]:
        base, head = self._sides(case)
        return base if _has(self._base_session(case), case) else None, head if _has(self._head, case) else None


def with_second_opinion(
    verdicts: Sequence[CaseVerdict], device: Device, judge_afresh: Callable[[list[CaseId]], list[CaseVerdict]]
) -> list[CaseVerdict]:
    """No number of rounds shows a bias that they all share, so a slowdown must recur after new imports.

    So must one that was measured on a busy or throttling card.
    """
    doubted = (verdict for verdict in verdicts if device.rounds_share_a_bias or verdict.disturbance)
    slower = [verdict.case for verdict in doubted if verdict.verdict == "slower"]
    if not slower:
        return list(verdicts)
    note(f"Importing both sides again, to confirm {count(len(slower), 'slower case')}")
    second = {verdict.case: verdict for verdict in judge_afresh(slower)}
    return [after_second_opinion(first, second[first.case]) if first.case in second else first for first in verdicts]


def disturbance_notes(verdicts: Sequence[CaseVerdict]) -> list[str]:
    reasons = [verdict.disturbance for verdict in verdicts if verdict.disturbance]
    return [f"In {count(len(reasons), 'case')}, {reasons[0]}."] if reasons else []


def _has(session: Session, case: CaseId) -> bool:
    return case in session.catalog.cases or session.catalog.problem_of(case) is not None


def _side(record: Record) -> Side:
    return Side(
        status=record.status,
        reason=record.reason,
        unit=record.benchmark.unit if record.benchmark else "",
        values=record.round_values,
        host_costs=record.host_costs,
        peak_memory_bytes=record.facts.peak_memory_bytes if record.facts else None,
        kernel_hash=record.kernel_hash,
        benchmark_version=record.benchmark.version if record.benchmark else None,
        method=record.method,
        disturbance=record.disturbance,
    )
