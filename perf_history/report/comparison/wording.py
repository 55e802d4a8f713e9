"""What every report of a gate or a comparison says, in the same words."""

import re
from collections.abc import Mapping

from perf_history.analysis.verdicts.cases import CaseVerdict, Rise
from perf_history.analysis.verdicts.comparison import Comparison
from perf_history.model.case import CaseId
from perf_history.report.kernel_diff import kernel_diff
from perf_history.report.text import count, format_change, format_value
from perf_history.system.errors import ExitCode

_RISE_NAMES = {"host_cost": "host cost", "peak_memory": "peak memory"}


def side_name(name: str) -> str:
    return name[:8] if re.fullmatch(r"[0-9a-f]{40,64}", name) else name


def title(comparison: Comparison) -> str:
    sides = f"{side_name(comparison.head)} against {side_name(comparison.base)}"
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


def interval(case: CaseVerdict) -> str:
    if case.change is None or case.change.low is None:
        return "-"
    return f"{format_change(case.change.low)} to {format_change(case.change.high)}"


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
        format_value(value, rise.unit, like=rise.before or rise.after) for value in (rise.before, rise.after)
    )
    return f"{_RISE_NAMES[rise.metric]} {before} -> {after}"
