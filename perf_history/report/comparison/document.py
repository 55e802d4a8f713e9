"""A gate or a comparison as one JSON document."""

from dataclasses import asdict
from typing import Any

from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.analysis.verdicts.comparison import Comparison
from perf_history.report.comparison import wording


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    diffs = {
        hashes: wording.source_diff(hashes, comparison.kernel_sources) for hashes in wording.kernel_diffs(comparison)
    }
    cases = []
    for case in comparison.worst_first():
        sensitivity = comparison.sensitivity.get(case.case)
        diff = diffs.get(case.kernel_hashes) if case.kernel_hashes else None
        cases.append({**case_json(case), "kernel_diff": diff, **(asdict(sensitivity) if sensitivity else {})})
    return {
        "base": comparison.base,
        "head": comparison.head,
        "machine": comparison.machine,
        "threshold": comparison.threshold,
        "exit_code": int(comparison.exit_code),
        "counts": comparison.counts(),
        "geometric_means": {operator.benchmark: operator.geometric_mean for operator in comparison.operators()},
        "cases": cases,
        "notes": comparison.notes,
        "problems": comparison.problems,
        "command": comparison.command,
    }


def case_json(case: CaseVerdict) -> dict[str, Any]:
    change = case.change
    return {
        "benchmark": case.case.benchmark,
        "params": case.case.decoded_params(),
        "verdict": case.verdict,
        "ratio": change.ratio if change else None,
        "low": change.low if change else None,
        "high": change.high if change else None,
        "rounds": change.rounds if change else 0,
        "reason": wording.reason(case),
        "cause": case.cause,
        "unit": case.unit,
        "base_value": case.base_value,
        "head_value": case.head_value,
        "rises": [asdict(rise) for rise in case.rises],
    }
