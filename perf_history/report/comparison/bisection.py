"""The end of a bisection, for a person or as JSON."""

from collections.abc import Sequence
from typing import Any

from perf_history.analysis.verdicts.comparison import Bisection
from perf_history.report.comparison.document import case_json
from perf_history.report.text import printable
from perf_history.system.git import Commit


def format_bisection(result: Bisection) -> str:
    lines = [result.conclusion, *(f"{commit.hash} {commit.subject}" for commit in result.candidates)]
    if result.skipped:
        lines.append(f"Skipped, because they do not run: {', '.join(commit.short for commit in result.skipped)}")
    return "\n".join(map(printable, lines))


def bisection_json(result: Bisection) -> dict[str, Any]:
    return {
        "commit": result.commit.hash if result.commit else None,
        "conclusion": result.conclusion,
        "case": case_json(result.evidence) if result.evidence else None,
        "candidates": _hashes(result.candidates),
        "skipped": _hashes(result.skipped),
    }


def _hashes(commits: Sequence[Commit]) -> list[str]:
    return [commit.hash for commit in commits]
