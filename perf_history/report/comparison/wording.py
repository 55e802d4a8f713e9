"""What every report of a gate or a comparison says, in the same words."""

from collections.abc import Mapping

from perf_history.analysis.verdicts.cases import CaseVerdict, Rise
from perf_history.analysis.verdicts.comparison import Comparison, Operator
from perf_history.model.case import CaseId, describe_params
from perf_history.model.units import format_change, format_value
from perf_history.report.kernel_diff import kernel_diff
from perf_history.system.commits import short
from perf_history.system.errors import ExitCode
from perf_history.system.text import count


def title(comparison: Comparison) -> str:
    sides = f"{short(comparison.head)} against {short(comparison.base)}"
    return f"{sides} on {comparison.machine}, threshold {comparison.threshold * 100:g}%"


def conclusion(comparison: Comparison) -> str:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in comparison.counts().items())
    word = "Passed" if comparison.exit_code == ExitCode.OK else "Failed"
    return f"{word}: {counts or 'no cases'}" + (f" of {count(len(comparison.cases), 'case')}" if counts else "")


def is_noteworthy(case: CaseVerdict) -> bool:
    return case.verdict not in ("same", "skipped") or bool(case.rises)


def values(case: CaseVerdict) -> tuple[str, str]:
    like = case.base_value or case.head_value
    return format_value(case.base_value, case.unit, like), format_value(case.head_value, case.unit, like)


def change(case: CaseVerdict) -> str:
    return format_change(case.change.ratio if case.change else None)


def cells(comparison: Comparison, case: CaseVerdict) -> dict[str, str]:
    """A row of a table, by the title of its column."""
    found, sensitivity = case.change, comparison.sensitivity.get(case.case)
    base, head = values(case)
    return {
        "verdict": case.verdict,
        "case": describe_params(case.case.decoded_params()),
        "base": base,
        "head": head,
        "change": change(case),
        "95% interval": f"{format_change(found.low)} to {format_change(found.high)}"
        if found and found.low is not None
        else "-",
        "rounds": str(found.rounds) if found else "-",
        "noise": f"{sensitivity.noise:.1%}" if sensitivity else "",
        "detectable": f"{sensitivity.smallest_detectable_change:.1%}" if sensitivity else "",
        "why": reason(case),
    }


def reason(case: CaseVerdict) -> str:
    return "; ".join(filter(None, [case.reason, *map(_rise, case.rises)]))


def kernel_diffs(comparison: Comparison, *, failing_only: bool = False) -> dict[tuple[str, str], list[CaseId]]:
    """Each pair of kernel hashes that a noteworthy case has, worst first, with the cases that share it."""
    sharing: dict[tuple[str, str], list[CaseId]] = {}
    for case in filter(comparison.fails if failing_only else is_noteworthy, comparison.worst_first()):
        if case.kernel_hashes and all(name in comparison.kernel_sources for name in case.kernel_hashes):
            sharing.setdefault(case.kernel_hashes, []).append(case.case)
    return sharing


def source_diff(hashes: tuple[str, str], sources: Mapping[str, str], most_lines: int | None = None) -> str:
    diff = kernel_diff(hashes, sources, most_lines)
    rest = [f"... and {count(diff.left_out, 'more line')}; --json has them all"] if diff.left_out else []
    return "\n".join([*diff.lines, *rest])


def _rise(rise: Rise) -> str:
    before, after = (
        format_value(value, rise.metric.unit, like=rise.before or rise.after) for value in (rise.before, rise.after)
    )
    return f"{rise.metric.label} {before} -> {after}"


def mean(operator: Operator) -> str:
    return f": geometric mean {format_change(operator.geometric_mean)}" if operator.geometric_mean else ""
