"""The cases that a suite has, with the code of one commit."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement
from perf_history.model.selection import Selection
from perf_history.model.units import stored_unit
from perf_history.system.errors import UserError


@dataclass(frozen=True)
class Benchmark:
    """A benchmark as asv discovered it."""

    location: tuple[str, ...]  # module, [class,] function
    description: dict[str, Any]  # its entry in asv's benchmarks.json
    is_kernel: bool
    rounds: int | None  # only where the suite asks for a number
    jsonl_identity: dict[str, Any] | None = None
    workload_version: str | None = None  # None where the suite gives the version itself
    outline: str | None = None  # see `Workload`

    @property
    def name(self) -> str:
        return str(self.description["name"])

    @property
    def unit(self) -> str:
        return stored_unit(str(self.description["unit"]))

    @property
    def version(self) -> str:
        return str(self.description["version"])


@dataclass(frozen=True)
class CatalogCase:
    id: CaseId
    benchmark: Benchmark
    index: int  # in the product of the axes
    skip_reason: str | None

    def named(self, outcome: Measurement) -> Measurement:
        """With what the suite says about this case."""
        benchmark, identity = self.benchmark, self.benchmark.jsonl_identity
        known = {"unit": benchmark.unit, "benchmark_version": benchmark.version, **self.id._asdict()}
        outcome = replace(outcome, workload_version=benchmark.workload_version)
        return replace(outcome, **known, jsonl_identity=json.dumps(identity) if identity else None)


@dataclass(frozen=True)
class Catalog:
    folder: Path | None = None  # as the user knows it
    cases: dict[CaseId, CatalogCase] = field(default_factory=dict)
    # Why a part of the suite could not be read, by the prefix of its benchmarks' names; "" is the whole suite.
    problems: dict[str, str] = field(default_factory=dict)

    def problem_of(self, case: CaseId) -> str | None:
        if case in self.cases:
            return None
        name = f"{case.benchmark}."
        return next(
            (why for part, why in self.problems.items() if not part or name.startswith((f"{part}.", f"{part}::"))), None
        )

    def may_have(self, case: CaseId) -> bool:
        return case in self.cases or self.problem_of(case) is not None

    def descriptions(self) -> list[dict[str, Any]]:
        return list({case.benchmark.name: case.benchmark.description for case in self.cases.values()}.values())

    def choose(self, selection: Selection, other_cases: Iterable[CaseId] = ()) -> list[CaseId]:
        cases = list(dict.fromkeys([*self.cases, *other_cases]))
        if self.problems:
            # What was asked for may lie in the part that could not be read, which is then the thing to report.
            return [case for case in cases if case in selection]
        if not cases:
            which = "" if selection.selects_everything else f" that -K {selection.expression!r} selects"
            raise UserError(f"{self.folder} holds no benchmarks{which}.")
        return selection.choose(cases)
