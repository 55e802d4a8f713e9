"""A session whose cases are those of an asv suite: kernel cases, and plain benchmarks."""

import random
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from perf_history.measure.card_round import CardRound
from perf_history.measure.probes.calls import Probe
from perf_history.measure.processes.messages import KERNELS, Action, Task
from perf_history.measure.processes.workers import WorkerPool
from perf_history.measure.session import Session
from perf_history.measure.suites.catalog import CatalogCase
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement, overlaid
from perf_history.system.progress import Tick


class AsvSession(Session):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._untuned: set[CaseId] = set()  # those whose generated code `prepare` has seen, with no autotuner
        self._checked: dict[CaseId, Measurement] = {}  # what `prepare` found, until the first round takes it
        self._unheld: set[CaseId] = set()
        self._cache_folders: dict[str, Path] = {}

    def passed_digests(self) -> dict[CaseId, str]:
        return super().passed_digests() | {case: one.check.digest for case, one in self._checked.items() if one.check}

    def probe(self, cases: Sequence[CaseId], probe: Probe, launcher: Sequence[str] = ()) -> dict[CaseId, Measurement]:
        tasks = [self._task("measure", self.catalog.cases[case]) for case in cases]
        return dict(zip(cases, self._probed(tasks, probe, launcher), strict=True))

    def _prepare(self, cases: Sequence[CaseId], tick: Tick) -> None:
        self._checked = {case: found for case, found in self._checked.items() if case not in cases}
        self._fill_setup_caches(self._open_cases(cases))
        kernels = [case for case in self._open_cases(cases) if case.benchmark.is_kernel]
        if self._pool is None or not kernels:
            return
        # Neighbours in the grid share a kernel, and would wait for each other.
        random.Random(0).shuffle(kernels)
        # A card's cases are timed apart from their check, which several processes can therefore share out.
        tasks = [self._task("check" if self._is_card else "compile", case) for case in kernels]
        for task, outcome in self._side_by_side(tasks):
            # Any other failure may come from sharing the device, and shows again in the first round if it is real.
            if task.case and (outcome.status == "wrong" or (outcome == task.timed_out and not self._is_card)):
                self._add(task.case, outcome)
            elif task.case and outcome.check:
                self._checked[task.case.id] = outcome
            if task.case and outcome.status == "ok" and not outcome.is_autotuned:
                self._untuned.add(task.case.id)
            tick()
        if self._is_card:
            self._pool.start_spare()

    def _outcomes(self, cases: Sequence[CatalogCase], brief: bool, tick: Tick) -> dict[CaseId, Measurement]:
        pool = cast(WorkerPool, self._pool)  # without one, no case is open
        kernels = [case for case in cases if case.benchmark.is_kernel]
        others = [case for case in cases if not case.benchmark.is_kernel]
        # Where a tensor lies moves its time by a few percent. Another order each round turns that bias into spread.
        random.Random(len(self.measurements[cases[0].id].parts)).shuffle(kernels)
        with pool.in_turn() as run:
            outcomes = self._measure_each(run, kernels, brief, tick)
            if kernels:
                self._measure_memory_ceilings(run)
            if kernels and self._is_card:
                pool.start_spare()
                outcomes |= self._trace(run, outcomes, brief)
            outcomes |= self._measure_each(run, others, brief, tick)
        return outcomes

    def _surveyed(self, cases: Sequence[CatalogCase], tick: Tick) -> Iterator[tuple[CaseId, Measurement]]:
        """A plain asv benchmark may do its work in another process, where nothing sees it."""
        kernels = [case for case in cases if case.benchmark.is_kernel]
        self._fill_setup_caches(kernels)
        tasks = {self._task("survey", case): case.id for case in self._open_cases(case.id for case in kernels)}
        for task, outcome in self._side_by_side(tasks):
            yield tasks[task], outcome
            tick()

    def _measure_each(
        self, run: Callable[[Task], Any], cases: Sequence[CatalogCase], brief: bool, tick: Tick
    ) -> dict[CaseId, Measurement]:
        outcomes = {}
        for case in cases:
            outcome = run(self._task("measure", case, brief))
            outcomes[case.id] = overlaid(self._checked.pop(case.id, Measurement()), outcome)
            tick()
        return outcomes

    def _trace(
        self, run: Callable[[Task], Any], untimed: Mapping[CaseId, Measurement], brief: bool
    ) -> dict[CaseId, Measurement]:
        cases = [self.catalog.cases[case] for case, one in untimed.items() if one.status == "ok"]
        card_round = CardRound(run, {case.id: self._task("trace", case, brief) for case in cases}, self._unheld)
        timed = {case: overlaid(untimed[case], one) for case, one in card_round.time().items()}
        # Only the first round knows a case's bytes, and a gate's rounds have no time for this.
        sustained = {} if brief else card_round.sustained_seconds(timed)
        return {case: replace(one, sustained_s=sustained.get(case)) for case, one in timed.items()}

    def _captures(self, case: CaseId) -> bool:
        return super()._captures(case) if self.measurements[case].parts else case not in self._untuned

    def _fill_setup_caches(self, cases: Sequence[CatalogCase]) -> None:
        users: dict[str, list[CatalogCase]] = {}
        for case in cases:
            if (key := case.benchmark.description.get("setup_cache_key")) and key not in self._cache_folders:
                users.setdefault(key, []).append(case)
        for key, sharing in users.items():
            folder = Path(tempfile.mkdtemp(dir=self._scratch.folder))
            timeout = max(self._timeout(case, "setup_cache_timeout") for case in sharing)
            task = Task(action="setup_cache", timeout=timeout, case=sharing[0], cache_folder=folder)
            if (outcome := self._run_alone(task)).status != "ok":
                for case in sharing:
                    self._add(case, Measurement(status="failed", reason=f"setup_cache failed: {outcome.reason}"))
            else:
                self._cache_folders[key] = folder

    def _task(self, action: Action, case: CatalogCase, brief: bool = False) -> Task:
        known, checked = self.measurements[case.id], self._checked.get(case.id)
        return Task(
            action=action,
            timeout=self._timeout(case, "timeout"),
            process_key=_process_key(case),
            case=case,
            cache_folder=self._cache_folders.get(case.benchmark.description.get("setup_cache_key", "")),
            checks=not known.parts and checked is None,
            captures=self._captures(case.id),
            checked_digest=checked.check.digest if checked and checked.check else None,
            calls_per_sample=known.calls_per_sample,
            brief=brief,
            is_traced=self._is_card,
            right_digest=self.right_digests.get(case.id),
        )

    def _timeout(self, case: CatalogCase, name: str) -> float:
        description = case.benchmark.description
        return float(description.get(name) or description.get("timeout") or self._default_timeout)


def _process_key(case: CatalogCase) -> object:
    """Kernel cases share a round's process. Others were written for asv, which gives each a process to spoil."""
    if case.benchmark.is_kernel:
        return KERNELS
    # A process's peak memory never falls again.
    return case.id if case.benchmark.description["type"] == "peakmemory" else case.benchmark.name
