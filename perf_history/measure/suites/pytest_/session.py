"""A session whose cases are what pytest tests time."""

import functools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from perf_history.measure.probes.calls import Probe
from perf_history.measure.processes.messages import KERNELS, Task
from perf_history.measure.processes.workers import WorkerPool
from perf_history.measure.session import Session
from perf_history.measure.suites.catalog import Benchmark, Catalog, CatalogCase
from perf_history.measure.suites.pytest_.messages import CollectedTest, TestCatalog, TestRun
from perf_history.model.case import CaseId, encode_params
from perf_history.model.measurement import BROKEN, Measurement
from perf_history.model.units import SECONDS
from perf_history.system.progress import Tick, stage
from perf_history.system.text import count


class PytestSession(Session):
    @functools.cached_property
    def catalog(self) -> Catalog:
        found = self._discover()
        if self._pool is None or not isinstance(found, TestCatalog):
            return found
        runs = self._name_cases(self._pool, [test for test in found.tests if not test.is_named])
        for test in found.tests:
            _add_cases(found, test, runs.get(test.node_id))
        return found

    def probe(self, cases: Sequence[CaseId], probe: Probe, launcher: Sequence[str] = ()) -> dict[CaseId, Measurement]:
        entries = [self.catalog.cases[case] for case in cases]
        answers = self._probed([self._test_task(entry.benchmark.location[0]) for entry in entries], probe, launcher)
        return {entry.id: _outcome_of(entry, _as_run(answer)) for entry, answer in zip(entries, answers, strict=True)}

    def _name_cases(self, pool: WorkerPool, tests: Sequence[CollectedTest]) -> dict[str, TestRun]:
        """A test names its cases as it records them, so it has to run once. That also compiles its kernels."""
        runs: dict[str, TestRun] = {}
        tasks = {self._test_task(test.node_id): test.node_id for test in tests}
        if not tasks:
            return runs
        with stage(self.progress, f"running {count(len(tests), 'test')} once, to compile and name", len(tests)) as tick:
            again = []
            for task, outcome in self._side_by_side(tasks):
                runs[tasks[task]] = run = _as_run(outcome)
                again += [task] * (run.status in BROKEN and outcome != task.timed_out)
                tick()
        # A failure may have come from sharing the device.
        return runs | {tasks[task]: _as_run(outcome) for task, outcome in pool.run(again, 1)}

    def _before_any_round(self, case: CaseId) -> Measurement:
        known = super()._before_any_round(case)
        is_wrong = isinstance(self.catalog, TestCatalog) and known.reason in self.catalog.assertions
        return replace(known, status="wrong") if is_wrong else known

    def _outcomes(self, cases: Sequence[CatalogCase], brief: bool, tick: Tick) -> dict[CaseId, Measurement]:
        outcomes, moves_bytes, pool = {}, False, cast(WorkerPool, self._pool)
        with pool.in_turn() as run:
            for node_id, own in _by_test(cases).items():
                ran = _as_run(run(self._test_task(node_id, any(self._captures(case.id) for case in own))))
                if self._is_card:
                    pool.start_spare()
                moves_bytes |= any(record.bytes_moved for record in ran.records)
                for case in own:
                    outcomes[case.id] = _outcome_of(case, ran)
                    tick()
            if moves_bytes and self._is_card:
                self._measure_memory_ceilings(run)
        return outcomes

    def _surveyed(self, cases: Sequence[CatalogCase], tick: Tick) -> Iterator[tuple[CaseId, Measurement]]:
        tasks = {replace(self._test_task(node_id), action="survey"): own for node_id, own in _by_test(cases).items()}
        for task, outcome in self._side_by_side(tasks):
            for case in tasks[task]:
                yield case.id, _outcome_of(case, _as_run(outcome))
                tick()

    def _test_task(self, node_id: str, captures: bool = False) -> Task:
        return Task(
            action="measure", timeout=self._default_timeout, process_key=KERNELS, test=node_id, captures=captures
        )


def _by_test(cases: Sequence[CatalogCase]) -> dict[str, list[CatalogCase]]:
    by_test = defaultdict(list)
    for case in cases:
        by_test[case.benchmark.location[0]].append(case)
    return by_test


def _as_run(outcome: Any) -> TestRun:
    """A process that died or hung answers with a `Measurement`."""
    return outcome if isinstance(outcome, TestRun) else TestRun(outcome.status, outcome.reason)


def _outcome_of(case: CatalogCase, run: TestRun) -> Measurement:
    if run.status != "ok":
        return Measurement(status=run.status, reason=run.reason)
    if not run.records and case.index == 0 and case.benchmark.location[0].startswith(case.id.benchmark):
        return Measurement(status="skipped", reason="the test times nothing")
    recorded = [record for record in run.records if record.case == case.benchmark.location[1:]]
    if len(recorded) <= case.index:
        return Measurement(status="failed", reason="the test did not record it this time. Do its parameters vary?")
    return recorded[case.index]


def _add_cases(catalog: TestCatalog, test: CollectedTest, run: TestRun | None) -> None:
    """`run` is None for a test that needed no naming."""
    if run and run.status in BROKEN:
        problem = f"{run.reason}, in {test.node_id}"
        catalog.assertions.update([problem] * (run.status == "wrong"))
        catalog.hiding_any.extend([problem] * (test.benchmarks is None))
        for name in test.benchmarks or [test.node_id]:
            catalog.problems.setdefault(name, problem)
    records = run.records if run else ()
    skip_reason = (run.reason or "the test times nothing") if run and not records else None
    seen: Counter[CaseId] = Counter()
    for record in records or ([] if run and run.status in BROKEN else [Measurement(**test.case._asdict())]):
        name, index = record.benchmark, seen[record.case]
        seen[record.case] += 1
        case = _distinct(catalog, record.case, test, index)
        benchmark = Benchmark(
            location=(test.node_id, *record.case),
            description={"name": name, "unit": SECONDS, "version": catalog.versions.get(name, test.version)},
            is_kernel=False,
            rounds=None,
            jsonl_identity=json.loads(record.jsonl_identity or "null"),
        )
        catalog.cases[case] = CatalogCase(case, benchmark, index, skip_reason)


def _distinct(catalog: Catalog, case: CaseId, test: CollectedTest, index: int) -> CaseId:
    """Two timings under one name are two cases: a slowdown of the second must not go unseen."""
    params = case.decoded_params() | ({"call": index + 1} if index else {})
    if CaseId(case.benchmark, encode_params(params)) in catalog.cases:
        params["test"] = test.node_id
    return CaseId(case.benchmark, encode_params(params))
