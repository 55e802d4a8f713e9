"""The result of a gate, a comparison or a bisection, as the reports show it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from perf_history.analysis.verdicts.cases import CaseVerdict, Verdict, exit_code, geometric_mean_slowdown
from perf_history.model.case import CaseId
from perf_history.system.errors import ExitCode
from perf_history.system.git import Commit

_SEVERITY = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}


@dataclass(frozen=True)
class Sensitivity:
    noise: float
    smallest_detectable_change: float


@dataclass(frozen=True)
class Operator:
    benchmark: str
    cases: list[CaseVerdict]  # worst first
    geometric_mean: float | None  # above 1 is worse


@dataclass(frozen=True, kw_only=True)
class Comparison:
    base: str  # a full hash, or a file's name
    head: str  # the same, or "working tree"
    machine: str
    threshold: float
    cases: list[CaseVerdict]
    command: str  # reproduces it
    strict: bool = False
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what could not be read; these fail the run
    kernel_sources: Mapping[str, str] = field(default_factory=dict)  # by hash
    sensitivity: Mapping[CaseId, Sensitivity] = field(default_factory=dict)

    @property
    def exit_code(self) -> ExitCode:
        return exit_code(self.cases, strict=self.strict, has_problems=bool(self.problems))

    def fails(self, case: CaseVerdict) -> bool:
        return exit_code([case], strict=self.strict, has_problems=False) != ExitCode.OK

    def counts(self) -> dict[Verdict, int]:
        return Counter(case.verdict for case in self.worst_first())

    def worst_first(self) -> list[CaseVerdict]:
        return sorted(self.cases, key=_badness)

    def operators(self) -> list[Operator]:
        """Grouped by benchmark, the one with the worst case first."""
        groups: dict[str, list[CaseVerdict]] = {}
        for case in self.worst_first():
            groups.setdefault(case.case.benchmark, []).append(case)
        return [Operator(name, cases, geometric_mean_slowdown(cases)) for name, cases in groups.items()]


@dataclass(frozen=True)
class Bisection:
    conclusion: str
    commit: Commit | None = None
    evidence: CaseVerdict | None = None  # across the commit where one was found, else from GOOD to BAD
    candidates: Sequence[Commit] = ()
    skipped: Sequence[Commit] = ()
    exit_code: ExitCode = ExitCode.OK


def _badness(case: CaseVerdict) -> tuple[int, bool, float]:
    slowdown = case.slowdown or 1.0
    return _SEVERITY[case.verdict], not case.rises, slowdown if case.verdict == "faster" else -slowdown
