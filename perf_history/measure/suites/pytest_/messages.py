"""What passes between a session and the processes that run its tests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from perf_history.measure.suites.catalog import Catalog
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement, Status


@dataclass(frozen=True)
class PytestSuite:
    folder: Path  # the project's, in the commit's checkout
    arguments: tuple[str, ...]
    selection: str  # tests that cannot have a case which it selects are left out


@dataclass(frozen=True)
class CollectedTest:
    node_id: str
    case: CaseId  # as pytest-benchmark names it
    is_named: bool  # it has that one case. Otherwise only running it shows its cases
    benchmarks: tuple[str, ...] | None  # those that its cases belong to, where its source tells
    version: str


@dataclass(frozen=True)
class TestCatalog(Catalog):
    """Comes from the collection with `tests` alone, and gets its cases when those have been named."""

    tests: Sequence[CollectedTest] = ()
    versions: dict[str, str] = field(default_factory=dict)  # by benchmark, over all its tests, selected or not
    # Of the `problems`: those that may hide any case at all, and those that are a failed assertion.
    hiding_any: list[str] = field(default_factory=list)
    assertions: set[str] = field(default_factory=set)

    def problem_of(self, case: CaseId) -> str | None:
        return None if case in self.cases else super().problem_of(case) or next(iter(self.hiding_any), None)


@dataclass(frozen=True)
class TestRun:
    status: Status
    reason: str | None
    records: Sequence[Measurement] = ()  # each with its benchmark and parameters, in the test's order
