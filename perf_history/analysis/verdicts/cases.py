"""Turns what two sides measured into a verdict for each case, with its reason."""

import builtins
import math
import re
import statistics
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from perf_history.analysis.verdicts.ratio import Judgement, Pair
from perf_history.analysis.verdicts.sequential import MAIN
from perf_history.model.acceptance import Acceptance
from perf_history.model.case import CaseId
from perf_history.model.causes import Cause, Difference, cause_of, differences, explained
from perf_history.model.limits import LimitRules, Limits
from perf_history.model.measurement import BROKEN, Measurement
from perf_history.model.metrics import METRICS, Metric
from perf_history.model.units import SECONDS, format_change, format_value
from perf_history.model.why.explanation import Explanation, explain

Verdict = Literal[
    "wrong", "failed", "missing", "uncompared", "slower", "undecided", "accepted", "faster", "new", "skipped", "same"
]

# What a missing module, library or generated file raises, whenever the code first asks for it.
_LOAD_ERRORS = [
    name for name, kind in vars(builtins).items() if isinstance(kind, type) and issubclass(kind, ImportError | OSError)
]
# The reasons of a case whose code did not build or import. They say nothing about the case itself.
_NOT_LOADED = re.compile(
    rf"(importing|reading) .* failed|(setup_cache failed: )?({'|'.join(_LOAD_ERRORS)}|LeakError)"
    # A build on the first call has no exception of its own. The file's name at the end is no part of the message.
    r"|.*(CalledProcessError|(?i:build|built(?!-?in)|compil)(?!\w*\.py:))",
    re.DOTALL,
)
# The reasons of a case that ran out of time or memory, which a mere change of signature does not cause.
_EXHAUSTED = re.compile(r"timed out after|MemoryError|out of memory|its process ")
# The base's values under two suites or matrices are not paired, so only a wide gap shows another workload.
_OTHER_WORKLOAD = 2


@dataclass(frozen=True)
class Rise:
    """A clear rise in something measured beside the case's value."""

    metric: Metric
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
    explanation: Explanation = field(default_factory=Explanation)
    rises: tuple[Rise, ...] = ()
    disturbance: str | None = None
    is_addition: bool = False  # it is `new` because the base has no such case, and not because it does not run there
    # It is `wrong` or `failed` only by the base's check, suite or matrix, which the change may mean to replace.
    fails_only_for_base: bool = False
    is_unconfirmed: bool = False  # it could be compared only with the change's own suite or matrix

    @property
    def is_passing(self) -> bool:
        """The head gave a value, and nothing was found against it."""
        return self.head_value is not None and self.verdict not in ("slower", "wrong")

    @property
    def can_be_intended(self) -> bool:
        """A failure or a result that its own oracle refuses cannot."""
        return (
            self.verdict in ("slower", "missing", "uncompared")
            or self.fails_only_for_base
            or self.may_be_slower
            or self.is_mended
        )

    @property
    def is_mended(self) -> bool:
        """It fails or is skipped on the base, so there is nothing to compare it with."""
        return self.verdict == "new" and not self.is_addition

    @property
    def may_be_slower(self) -> bool:
        return self.verdict == "undecided" and self.change is not None and self.change.is_suspect

    @property
    def slowdown(self) -> float | None:
        """The ratio, turned so that above 1 is worse."""
        ratio = self.change.ratio if self.change and (self.base_value or 0) > 0 else None
        return 1 / ratio if ratio and self.higher_is_better else ratio


def metric_pairs(case: CaseId, base: Measurement, head: Measurement, rules: LimitRules) -> dict[str, Pair]:
    """The value, and each metric that needs a test. Empty unless both sides gave a value in one unit."""
    if not base.status == head.status == "ok" or base.unit != head.unit:
        return {}
    pairs = {MAIN: Pair(base.round_values, head.round_values, _limits(case, base, head, rules), _values(base, head))}
    for metric in METRICS:
        if metric.is_noisy and metric.column in base.metrics and metric.column in head.metrics:
            pairs[metric.name] = Pair(base.readings(metric.column), head.readings(metric.column), metric.limits)
    return pairs


def verdict_without_ratio(case: CaseId, base: Measurement | None, head: Measurement | None) -> CaseVerdict:
    """For a case that did not give a value on both sides."""
    verdict, reason = _status_verdict(base, head)
    unit = next((side.unit for side in (head, base) if side and side.unit), "")
    base_value, head_value = (side.value if side and side.unit == unit else None for side in (base, head))
    return CaseVerdict(
        case=case,
        verdict=verdict,
        reason=reason,
        unit=unit,
        base_value=base_value,
        head_value=head_value,
        is_addition=verdict == "new" and base is None,
    )


def verdict_with_ratio(
    case: CaseId,
    base: Measurement,
    head: Measurement,
    changes: Mapping[str, Judgement],
    rules: LimitRules,
    fail_on: Sequence[str],
    passing_hosts: Container[str] = (),
) -> CaseVerdict:
    change, rises = changes[MAIN], _rises(base, head, changes)
    verdict: Verdict = change.finding
    found = differences(base, head, passing_hosts)
    explanation = explain(base, head, verdict, found)
    cause, reasons = _cause_and_reasons(found, explanation.sentence, base, head, verdict, rises)
    limits = _limits(case, base, head, rules)
    if change.finding == "undecided":
        reasons.insert(0, f"{change.rounds} rounds do not settle it")
    elif change.finding == "same":
        reasons.insert(0, _why_same(change, limits))
    elif limits.movement(*_values(base, head)) != verdict:
        reasons.insert(0, "round by round it moved more than the two values show")
    if pool := change.pool:
        figures = f"{format_change(pool.ratio)} ({format_change(pool.low)} to {format_change(pool.high)})"
        reasons.insert(0, f"{pool.size} cases of {pool.name}, each too noisy to judge, are together {figures}")
    if change.low is None and change.rounds == 1:
        reasons.append("one value on a side, so judged by the thresholds alone")
    if disturbance := head.disturbance or base.disturbance:
        reasons.append(disturbance)
    if any(rise.metric.name in fail_on for rise in rises):
        verdict = "slower"
    if weakening := base.check and head.check and base.check.weakening_in(head.check):
        verdict, reasons = "wrong", [weakening]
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
        explanation=explanation,
        rises=rises,
        disturbance=disturbance,
        fails_only_for_base=verdict == "wrong",
    )


def after_second_opinion(first: CaseVerdict, second: CaseVerdict) -> CaseVerdict:
    """A slowdown stands if it shows again, if only as an interval on the worse side, or if the base fails now."""
    is_probable = second.verdict == "undecided" and second.change and second.change.is_probably_worse
    if is_probable or second.verdict in ("slower", "new"):
        return first
    return replace(second, reason=f"{second.reason}; it read slower before both sides were imported anew")


def apply_acceptances(verdict: CaseVerdict, acceptances: Iterable[Acceptance]) -> CaseVerdict:
    for acceptance in acceptances:
        if verdict.can_be_intended and verdict.case in acceptance.selection:
            return replace(verdict, verdict="accepted", reason=f"{acceptance.reason} ({verdict.reason})")
    return verdict


def held_to_base(
    verdicts: Iterable[CaseVerdict], by_base: Iterable[CaseVerdict], way: str, rewritten: Container[CaseId] = ()
) -> list[CaseVerdict]:
    """`by_base` was measured as before the change, with what `way` names. The worse verdict of a case counts.

    The change edits more than names in the benchmarks of the `rewritten` cases.
    """
    held = {one.case: one for one in verdicts}
    for other in by_base:
        own = held.get(other.case)
        if own is None or own.verdict == "skipped":
            held[other.case] = other
        elif own.is_passing:
            held[other.case] = _worse(own, other, way, other.case in rewritten)
    return list(held.values())


def _worse(verdict: CaseVerdict, by_base: CaseVerdict, way: str, is_rewritten: bool) -> CaseVerdict:
    reason = f"with {way}, {by_base.reason}"
    is_exhausted = by_base.verdict == "failed" and by_base.base_value is not None and _EXHAUSTED.search(by_base.reason)
    if by_base.verdict in ("slower", "wrong") or is_exhausted:
        return replace(by_base, reason=reason, fails_only_for_base=by_base.verdict != "slower")
    if by_base.change is None and by_base.base_value is not None:
        small, large = sorted(abs(one.base_value or 0) for one in (verdict, by_base))
        if is_rewritten or verdict.change is None or large > _OTHER_WORKLOAD * small:
            reason = f"the workload may differ, and it does not run {reason}"
            return replace(verdict, verdict="uncompared", reason=reason, is_unconfirmed=True)
    if verdict.change is None:
        return replace(by_base, reason=reason) if by_base.change else verdict
    if by_base.change is None:
        return replace(verdict, reason=f"{verdict.reason}; not compared {reason}", is_unconfirmed=True)
    if by_base.verdict == "undecided" and not verdict.may_be_slower:
        return replace(by_base, reason=reason)
    return verdict


def geometric_mean_slowdown(verdicts: Iterable[CaseVerdict]) -> float | None:
    logarithms = [math.log(verdict.slowdown) for verdict in verdicts if verdict.slowdown]
    return math.exp(statistics.fmean(logarithms)) if logarithms else None


def _status_verdict(base: Measurement | None, head: Measurement | None) -> tuple[Verdict, str]:
    if head and head.status in BROKEN:
        also = " (also on the base)" if base and base.status == head.status else ""
        return "wrong" if head.status == "wrong" else "failed", f"{head.reason or head.status}{also}"
    if head and head.status == "ok":
        if base is None:
            return "new", "the base has no such case"
        if base.status == "ok":
            return "uncompared", f"the base measured it in {base.unit}"
        if base.round_values:
            return "uncompared", f"{base.status} on the base after it had run: {base.reason}"
        if base.status == "failed" and _NOT_LOADED.match(base.reason or ""):
            return "uncompared", f"on the base, {base.reason}"
        return "new", f"{base.status} on the base: {base.reason}"
    if base and base.status != "skipped":
        return "missing", f"now skipped: {head.reason}" if head else "the suite no longer has this case"
    return "skipped", next((side.reason for side in (head, base) if side and side.reason), "skipped")


def _limits(case: CaseId, base: Measurement, head: Measurement, rules: LimitRules) -> Limits:
    return rules.for_case(case.benchmark, case.decoded_params(), head.unit, head.method or base.method)


def _values(base: Measurement, head: Measurement) -> tuple[float, float]:
    return base.value or 0.0, head.value or 0.0


def _rises(base: Measurement, head: Measurement, changes: Mapping[str, Judgement]) -> tuple[Rise, ...]:
    rises = []
    for metric in METRICS:
        if metric.column in base.metrics and metric.column in head.metrics:
            before, after = base.metrics[metric.column], head.metrics[metric.column]
            if (changes[metric.name].finding if metric.is_noisy else metric.limits.movement(before, after)) == "slower":
                rises.append(Rise(metric, before, after))
    return tuple(rises)


def _why_same(change: Judgement, limits: Limits) -> str:
    """A very short time may move by more than the threshold."""
    ratios = filter(None, (change.ratio, change.low, change.high))
    if limits.min_delta and any(replace(limits, min_delta=0).movement(1, ratio) != "same" for ratio in ratios):
        return f"within {format_value(limits.min_delta, SECONDS)}, the smallest change that counts"
    return "within the threshold"


def _cause_and_reasons(
    found: Sequence[Difference],
    sentence: str | None,
    base: Measurement,
    head: Measurement,
    verdict: Verdict,
    rises: Sequence[Rise],
) -> tuple[Cause | None, list[str]]:
    has_moved = verdict in ("slower", "faster")
    reasons = []
    if found or sentence:
        reasons.append(explained(found, sentence))
    elif has_moved and base.kernel_hash and base.kernel_hash == head.kernel_hash:
        reasons.append("the generated kernel is the same")
    elif has_moved and base.kernel_hash and head.kernel_hash:
        reasons.append("the kernels cannot be compared, since an earlier release measured one side")
    elif has_moved and base.command_kernel_hash and base.command_kernel_hash == head.command_kernel_hash:
        reasons.append("an untimed run of the whole command launched the same generated code")
    elif has_moved:
        reasons.append("there is no kernel source to compare")
    if found or has_moved:
        return cause_of(found), reasons
    return ("host" if rises[0].metric.lies_on_host else "unknown") if rises else None, reasons
