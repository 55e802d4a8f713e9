"""Turns what two sides measured into a verdict for each case, with its reason."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from perf_history.analysis.history.causes import Cause as Cause
from perf_history.analysis.verdicts.ratio import Judgement
from perf_history.analysis.verdicts.sequential import MAIN, Pair
from perf_history.model.acceptance import Acceptance
from perf_history.model.case import CaseId
from perf_history.model.limits import SECONDS, LimitRules, Limits
from perf_history.system.errors import ExitCode

Verdict = Literal["wrong", "failed", "missing", "slower", "undecided", "accepted", "faster", "new", "skipped", "same"]

HOST_COST = "host_cost"
PEAK_MEMORY = "peak_memory"
# The host's cost moves by a tenth between processes, and memory in whole allocations; a clear rise is well above both.
_HOST_COST_LIMITS = Limits(threshold=0.2, min_delta=2e-6, higher_is_better=False)
_PEAK_MEMORY_LIMITS = Limits(threshold=0.05, min_delta=4096, higher_is_better=False)


@dataclass(frozen=True, kw_only=True)
class Side:
    """One case on one side. Unknown facts are None, and never count as a difference."""

    status: str
    reason: str | None = None
    machine: str | None = None
    unit: str = ""
    values: Sequence[float] = ()  # one per round
    host_costs: Sequence[float] = ()
    peak_memory_bytes: float | None = None
    kernel_hash: str | None = None
    benchmark_version: str | None = None
    method: str | None = None
    toolchain: Mapping[str, str] = field(default_factory=dict)
    disturbance: str | None = None

    @property
    def value(self) -> float | None:
        return statistics.median(self.values) if self.status == "ok" and self.values else None


@dataclass(frozen=True)
class Rise:
    """A clear rise in something measured beside the case's value."""

    metric: str
    unit: str
    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class CaseVerdict:
    case: CaseId
    verdict: Verdict
    reason: str
    unit: str
    base_value: float | None
    head_value: float | None
    change: Judgement | None = None
    higher_is_better: bool = False
    cause: Cause | None = None
    kernel_hashes: tuple[str, str] | None = None  # only where they differ
    rises: tuple[Rise, ...] = ()
    disturbance: str | None = None

    @property
    def slowdown(self) -> float | None:
        """The ratio, turned so that above 1 is worse."""
        ratio = self.change.ratio if self.change else None
        return 1 / ratio if ratio and self.higher_is_better else ratio


def metric_pairs(case: CaseId, base: Side, head: Side, rules: LimitRules) -> dict[str, Pair]:
    limits = rules.for_case(case.benchmark, case.decoded_params(), head.unit, head.method or base.method)
    pairs = {MAIN: Pair(base.values, head.values, limits)}
    if base.host_costs and head.host_costs:
        pairs[HOST_COST] = Pair(base.host_costs, head.host_costs, _HOST_COST_LIMITS)
    return pairs


def verdict_without_ratio(case: CaseId, base: Side | None, head: Side | None) -> CaseVerdict:
    """For a case that did not give a value on both sides."""
    verdict, reason = _status_verdict(base, head)
    unit = next((side.unit for side in (head, base) if side and side.unit), "")
    base_value, head_value = (side.value if side else None for side in (base, head))
    return CaseVerdict(
        case=case, verdict=verdict, reason=reason, unit=unit, base_value=base_value, head_value=head_value
    )


def verdict_with_ratio(
    case: CaseId, base: Side, head: Side, changes: Mapping[str, Judgement], rules: LimitRules, fail_on: Sequence[str]
) -> CaseVerdict:
    change, rises = changes[MAIN], _rises(base, head, changes)
    verdict: Verdict = change.finding
    cause, reasons = _explanation(base, head, verdict, rises)
    if change.finding == "undecided":
        reasons.insert(0, f"{change.rounds} rounds do not settle it")
    if change.low is None and change.rounds == 1:
        reasons.append("one value on a side, so judged by the thresholds alone")
    if disturbance := head.disturbance or base.disturbance:
        reasons.append(disturbance)
    if any(rise.metric in fail_on for rise in rises):
        verdict = "slower"
    hashes = base.kernel_hash, head.kernel_hash
    return CaseVerdict(
        case=case,
        verdict=verdict,
        reason="; ".join(reasons),
        unit=head.unit,
        base_value=base.value,
        head_value=head.value,
        change=change,
        higher_is_better=rules.higher_is_better(head.unit),
        cause=cause,
        kernel_hashes=(hashes[0], hashes[1]) if hashes[0] and hashes[1] and hashes[0] != hashes[1] else None,
        rises=rises,
        disturbance=disturbance,
    )


def after_second_opinion(first: CaseVerdict, second: CaseVerdict) -> CaseVerdict:
    """A slowdown stands if it shows again, if only as an interval on the worse side."""
    if second.verdict == "undecided" and second.change and second.change.low and second.change.high:
        stands = second.change.high < 1 if second.higher_is_better else second.change.low > 1
    else:
        stands = second.verdict == "slower"
    if stands:
        return first
    return replace(second, reason=f"{second.reason}; it read slower before both sides were imported anew")


def apply_acceptances(verdict: CaseVerdict, acceptances: Iterable[Acceptance]) -> CaseVerdict:
    """A slowdown or a removal can be intended. A failure or a wrong result cannot."""
    looks_slower = verdict.verdict == "undecided" and verdict.change is not None and verdict.change.is_suspect
    if verdict.verdict in ("slower", "missing") or looks_slower:
        for acceptance in acceptances:
            if verdict.case in acceptance.selection:
                return replace(verdict, verdict="accepted", reason=f"{acceptance.reason} ({verdict.reason})")
    return verdict


def exit_code(verdicts: Iterable[CaseVerdict], *, strict: bool, has_problems: bool) -> ExitCode:
    given = {verdict.verdict for verdict in verdicts}
    if has_problems or given & {"failed", "wrong", "missing"}:
        return ExitCode.INCOMPLETE
    return ExitCode.REGRESSION if "slower" in given or (strict and "undecided" in given) else ExitCode.OK


def geometric_mean_slowdown(verdicts: Iterable[CaseVerdict]) -> float | None:
    logarithms = [math.log(verdict.slowdown) for verdict in verdicts if verdict.slowdown]
    return math.exp(statistics.fmean(logarithms)) if logarithms else None


def _status_verdict(base: Side | None, head: Side | None) -> tuple[Verdict, str]:
    if head and head.status in ("failed", "wrong"):
        also = " (also on the base)" if base and base.status == head.status else ""
        return "wrong" if head.status == "wrong" else "failed", f"{head.reason or head.status}{also}"
    if head and head.status == "ok":
        if base is None:
            return "new", "the base has no such case"
        if base.values:
            return "undecided", f"{base.status} on the base after it had run: {base.reason}"
        return "new", f"{base.status} on the base: {base.reason}"
    if base and base.status != "skipped":
        return "missing", f"now skipped: {head.reason}" if head else "the suite no longer has this case"
    return "skipped", next((side.reason for side in (head, base) if side and side.reason), "skipped")


def _rises(base: Side, head: Side, changes: Mapping[str, Judgement]) -> tuple[Rise, ...]:
    rises = []
    if HOST_COST in changes and changes[HOST_COST].finding == "slower":
        rises.append(Rise(HOST_COST, SECONDS, statistics.median(base.host_costs), statistics.median(head.host_costs)))
    before, after = base.peak_memory_bytes, head.peak_memory_bytes
    limits = _PEAK_MEMORY_LIMITS
    if before is not None and after is not None and after - before > max(limits.min_delta, before * limits.threshold):
        rises.append(Rise(PEAK_MEMORY, "bytes", before, after))
    return tuple(rises)


def _explanation(base: Side, head: Side, verdict: Verdict, rises: Sequence[Rise]) -> tuple[Cause | None, list[str]]:
    """Everything that differs between the sides; the first is taken for the cause."""
    found: list[tuple[Cause, str]] = []
    if _differ(base.machine, head.machine):
        found.append(("host", "measured on different machines"))
    if _differ(base.benchmark_version, head.benchmark_version):
        found.append(("benchmark", "the two sides ran different versions of the benchmark"))
    if _differ(base.method, head.method):
        found.append(("method", f"timed by {base.method}, then by {head.method}"))
    for tool, version in head.toolchain.items():
        if _differ(base.toolchain.get(tool), version):
            found.append(("toolchain", f"{tool} went from {base.toolchain[tool]} to {version}"))
    has_moved = verdict in ("slower", "faster")
    if _differ(base.kernel_hash, head.kernel_hash):
        found.append(("kernel", "the generated kernel changed"))
    elif base.kernel_hash and head.kernel_hash and has_moved and not found:
        found.append(("host", "the generated kernel is the same, so the cause lies on the host"))
    for rise in rises:
        is_host_cost = rise.metric == HOST_COST
        found.append(("host", "the host's cost per call rose") if is_host_cost else ("unknown", "peak memory rose"))
    if not found and has_moved:
        same_benchmark = "the benchmark is the same, and " if base.benchmark_version and head.benchmark_version else ""
        return "unknown", [f"{same_benchmark}there is no kernel source to compare"]
    reasons = (["within the threshold"] if verdict == "same" else []) + [reason for _, reason in found]
    return found[0][0] if found else None, reasons


def _differ(before: str | None, after: str | None) -> bool:
    return bool(before and after and before != after)
