"""Simulates nightly runs on a runner that swings, through `run` itself, with a real repository and a real store.

    python benchmarks/nightly_simulation.py [--nights 24] [--benchmarks 26]

Only the rounds are drawn instead of measured. Each night brings one commit.
"""

import argparse
import json
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from perf_history.analysis.verdicts.cases import metric_pairs, verdict_with_ratio
from perf_history.analysis.verdicts.ratio import Pair
from perf_history.analysis.verdicts.sequential import settle
from perf_history.fleet.jobs import Finished, Job, SuiteListing
from perf_history.measure.context import MeasureContext
from perf_history.measure.results import CommitResults
from perf_history.measure.suites.catalog import Benchmark, Catalog, CatalogCase
from perf_history.model.case import CaseId, encode_params
from perf_history.model.limits import LimitRules
from perf_history.model.measurement import Measurement, combined, new_run_id
from perf_history.model.selection import Selection
from perf_history.project.history import analyse
from perf_history.project.workspace import Workspace
from perf_history.report.table import format_table
from perf_history.results.measurements import RunResult
from perf_history.system.commits import Commit
from perf_history.system.git import run_git
from perf_history.workflows.run import RunRequest, run

SHAPES = 4
SWING = 0.1
ROUND_NOISE = 0.01
REGRESSION = 1.2
# What two rounds of each side cost for one case.
BLOCK_S = 0.4


class _WithoutAsv(Workspace):
    """Writing asv's results folder would take most of the simulation's time."""

    def add_results(self, rows: Sequence[Measurement], benchmarks: Sequence[Mapping[str, Any]]) -> None:
        self.store.add(rows)


@dataclass
class SimulatedRunner:
    """A fleet whose times are `code` at the commit's number, times `machine` and `compiler` as they are now."""

    folder: Path
    cases: Sequence[CaseId]
    code: Callable[[CaseId, int], float] = lambda case, number: 1.0
    machine: Callable[[CaseId], float] = lambda case: 1.0
    compiler: float = 1.0
    noise: float = ROUND_NOISE
    settings: Mapping[str, Any] = field(default_factory=dict)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    commits: list[str] = field(default_factory=list)
    paired_checks: int = 0
    local_context: MeasureContext | None = None

    @property
    def project(self) -> Workspace:
        config = {"version": 1, "project": "simulated", "branches": ["main"], "perf_history": self.settings}
        (self.folder / "asv.conf.json").write_text(json.dumps(config))
        return _WithoutAsv.open(self.folder / "asv.conf.json", None)

    def night(self, new_commits: int = 1) -> RunResult:
        if not self.commits:
            run_git(self.folder, "init", "-q", "-b", "main")
        for _ in range(new_commits):
            author = "-c", "user.name=Simulation", "-c", "user.email=simulation@example.invalid"
            run_git(self.folder, *author, "commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Change")
            self.commits.append(run_git(self.folder, "rev-parse", "HEAD").decode().strip())
        named = self.commits if new_commits == len(self.commits) else []
        return run(self, self.project, RunRequest(named, Selection(None)))

    def list_suite(self, commit: Commit) -> SuiteListing:
        def entry(case: CaseId) -> CatalogCase:
            description = {"name": case.benchmark, "unit": "seconds", "version": "1"}
            return CatalogCase(case, Benchmark((), description, False, None), 0, None)

        return SuiteListing("runner", Catalog(cases={case: entry(case) for case in self.cases}), self._toolchain())

    def carry_out(self, jobs: Sequence[Job], *, on_one_card: bool = False) -> Iterator[Finished]:
        for job in jobs:
            rows = [combined([self.round(case, job.commit) for _ in range(job.rounds)]) for case in job.cases]
            yield Finished(job, CommitResults(self._stamped(rows, job.commit)))

    def call(self, task: Any, commits: Sequence[Commit]) -> Any:
        """`run` asks for nothing but paired rounds."""
        base, head, cases = task.args
        self.paired_checks += 1
        rules = self.project.settings.limits
        rounds = _PairedRounds(self, (base, head), rules)
        verdicts = [
            verdict_with_ratio(case, *rounds.sides(case), changes, rules, ())
            for case, changes in settle(rounds, cases).items()
        ]
        return verdicts, self._stamped([replace(rounds.sides(case)[1], origin="bisect") for case in cases], head)

    def round(self, case: CaseId, commit: Commit) -> Measurement:
        level = self.code(case, self.commits.index(commit.hash)) * self.machine(case) * self.compiler
        value = 1e-3 * level * math.exp(self.rng.normal(0, self.noise))
        return Measurement.of_round([value], **case._asdict(), unit="seconds", benchmark_version="1")

    def _toolchain(self) -> str:
        return json.dumps({"compiler": str(self.compiler)})

    def _stamped(self, rows: Sequence[Measurement], commit: Commit) -> list[Measurement]:
        shared: dict[str, Any] = {"run_id": new_run_id(), "measured_at": datetime.now(UTC), "parts": ()}
        shared |= {"machine": "runner", "env": "host", "toolchain": self._toolchain()}
        return [replace(row, commit=commit.hash, commit_date=commit.date, **shared) for row in rows]


@dataclass
class _PairedRounds:
    runner: SimulatedRunner
    commits: tuple[Commit, Commit]
    rules: LimitRules
    rounds: dict[tuple[CaseId, int], list[Measurement]] = field(default_factory=dict)

    def measure_block(self, cases: list[CaseId]) -> float:
        for side in (0, 1, 1, 0):
            for case in cases:
                self.rounds.setdefault((case, side), []).append(self.runner.round(case, self.commits[side]))
        return BLOCK_S * len(cases)

    def sides(self, case: CaseId) -> tuple[Measurement, Measurement]:
        return combined(self.rounds[case, 0]), combined(self.rounds[case, 1])

    def pairs(self, case: CaseId) -> Mapping[str, Pair]:
        return metric_pairs(case, *self.sides(case), self.rules)


def swings(rng: np.random.Generator, nights: int, number: int) -> list[float]:
    """By turns a wave between 10% below and 10% above the usual time, and stays of a week or two at 10% above it."""
    if number % 2:
        period, phase = rng.uniform(15, 40), rng.uniform(0, 2 * math.pi)
        return [1 + SWING * math.sin(phase + 2 * math.pi * night / period) for night in range(nights)]
    return [1 + SWING * (stay % 2) for stay in range(nights) for _ in range(rng.integers(5, 15))][:nights]


def simulate(nights: int, benchmarks: int, seed: int, *, verifies: bool, regresses: bool) -> list[str]:
    """Each benchmark feels the machine in its own way. Where the code regresses, each does on a night of its own."""
    rng, names = np.random.default_rng(seed), [f"op{number}" for number in range(benchmarks)]
    cases = [CaseId(name, encode_params({"shape": shape})) for name in names for shape in range(SHAPES)]
    swing = {name: swings(rng, nights, number) for number, name in enumerate(names)}
    slow_from = {name: rng.integers(nights // 4, 3 * nights // 4) if regresses else nights for name in names}
    with tempfile.TemporaryDirectory() as folder:
        runner = SimulatedRunner(Path(folder), cases, rng=rng, settings={} if verifies else {"verify_budget_s": 0})
        runner.code = lambda case, number: REGRESSION if number >= slow_from[case.benchmark] else 1.0
        runner.machine = lambda case: swing[case.benchmark][len(runner.commits) - 1]
        for _ in range(nights):
            runner.night()
        changes = [case for alert in analyse(runner.project).alerts for case in alert.cases if case.state == "open"]
    slower = {change.key for change in changes if change.direction == "slower"}
    counts = (len({change.key for change in changes}), len(slower))
    return [*(f"{count} of {len(cases)}" for count in counts), f"{runner.paired_checks / nights:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=24)
    parser.add_argument("--benchmarks", type=int, default=26)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    scenarios = {
        "unchanged, not verified": (False, False),
        "unchanged": (True, False),
        "each series 20% slower from some night on": (True, True),
    }
    rows = [
        [name, *simulate(given.nights, given.benchmarks, given.seed, verifies=verifies, regresses=regresses)]
        for name, (verifies, regresses) in scenarios.items()
    ]
    print(format_table(["code", "series with an open alert", "with an open slower alert", "checks a night"], rows))


if __name__ == "__main__":
    main()
