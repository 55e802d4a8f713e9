"""Measures the cases of one suite against the code of one commit, round by round."""

import errno
import os
import random
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from perf_history.measure.devices.base import Device
from perf_history.measure.devices.pool import disturbance_of
from perf_history.measure.plausibility import implausibility, impossible_rate
from perf_history.measure.processes.messages import Action, Task
from perf_history.measure.processes.scratch import Scratch
from perf_history.measure.processes.workers import IMPORT_TIMEOUT_S, WorkerPool
from perf_history.measure.suites.catalog import Catalog, CatalogCase
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement, combined
from perf_history.model.metrics import BANDWIDTH, COMPUTE
from perf_history.system.progress import ProgressCallback, Tick, stage
from perf_history.system.text import count

# Each compiling process also holds a case's tensors on the device.
_MOST_COMPILERS = 8
_FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)


class Session:
    def __init__(
        self,
        pool: WorkerPool | None,
        catalog: Catalog,
        suite_folder: Path,
        scratch: Scratch,
        device: Device,
        default_timeout: float,
        progress: ProgressCallback,
    ) -> None:
        self.catalog, self.suite_folder, self.progress = catalog, suite_folder, progress
        # All rounds so far, combined. A case has none until its first.
        self.measurements: dict[CaseId, Measurement] = {}
        self.ceiling_gbs: float | None = None
        self.ceiling_tflops: float | None = None
        self._pool, self._scratch, self._device, self._default_timeout = pool, scratch, device, default_timeout
        self._cache_folders: dict[str, Path] = {}

    def measure(self, cases: Sequence[CaseId], default_rounds: int) -> None:
        self.prepare(cases)
        rounds = {case.id: case.benchmark.rounds or default_rounds for case in self._open_cases(cases)}
        most = max(rounds.values(), default=0)
        for done in range(most):
            if due := [case.id for case in self._open_cases(cases) if done < rounds[case.id]]:
                with stage(self.progress, f"round {done + 1} of {most}", len(due)) as tick:
                    self.run_round(due, tick=tick)
        self.measure_matrix_rate()

    def prepare(self, cases: Sequence[CaseId], label: str = "") -> None:
        """Does all slow work that must not overlap with timing."""
        self.measurements |= {case: self._before_any_round(case) for case in cases}
        with stage(self.progress, f"preparing {count(len(cases), 'case')}{label}", len(cases)) as tick:
            self._fill_setup_caches(self._open_cases(cases))
            kernels = [case for case in self._open_cases(cases) if case.benchmark.is_kernel]
            if self._pool is None or not kernels:
                return
            # Neighbours in the grid share a kernel, and would wait for each other.
            random.Random(0).shuffle(kernels)
            tasks = [self._task("compile", case) for case in kernels]
            for task, outcome in self._pool.run(tasks, min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)):
                # Any other failure may come from sharing the device, and shows again in the first round if it is real.
                if task.case and outcome == task.timed_out:
                    self._add(task.case, outcome)
                tick()
            if self.ceiling_gbs is None:
                self.ceiling_gbs = self._ceiling("ceiling")

    def run_round(self, cases: Iterable[CaseId], *, brief: bool = False, tick: Tick = lambda: None) -> None:
        """Measures once more, in fresh processes, each of these cases that has not ended."""
        open_cases = self._open_cases(cases)
        if self._pool is None or not open_cases:
            return
        kernels = [case for case in open_cases if case.benchmark.is_kernel]
        # Where a tensor lies moves its time by a few percent. Another order each round turns that bias into spread.
        random.Random(len(self.measurements[open_cases[0].id].parts)).shuffle(kernels)
        ordered = [*kernels, *(case for case in open_cases if not case.benchmark.is_kernel)]
        tasks = {self._task("measure", case, brief): case for case in ordered}
        disturbance, outcomes = disturbance_of(self._device), []
        for task, outcome in self._pool.run(tasks):
            outcomes.append((tasks[task], outcome))
            tick()
        # Work that fits between these two looks touches one round, which the median over rounds passes over.
        disturbance = disturbance or disturbance_of(self._device)
        for case, outcome in outcomes:
            if outcome.status == "ok" and (fault := self._implausibility(case.id, outcome)):
                outcome = replace(outcome, status="failed", reason=fault, value=None, samples=None)
            self._add(case, replace(outcome, disturbance=outcome.disturbance or disturbance))

    def measure_matrix_rate(self) -> None:
        """Only if a case declared FLOPs. It heats the card, so it comes after the rounds, and judges them then."""
        if self.ceiling_tflops is None and any(one.flops for one in self.measurements.values()):
            self.ceiling_tflops = self._ceiling("matrix_ceiling")
        fastest = self.ceiling_tflops and self.ceiling_tflops * self._device.most_matrix_ceilings
        for case in self._open_cases(self.measurements):
            if fault := impossible_rate(COMPUTE, self.measurements[case.id], fastest):
                self._add(case, Measurement(status="failed", reason=fault))

    def may_lack_space(self, failure: str) -> bool:
        """Whether a full disk is the likely cause. A compiler or a dying process does not always say so."""
        says_so = any(os.strerror(number) in failure for number in _FULL_DISK_ERRORS)
        return says_so or self._scratch.is_full()

    def _ceiling(self, action: Action) -> float | None:
        return self._pool.run_one(Task(action=action, timeout=IMPORT_TIMEOUT_S)).value if self._pool else None

    def _before_any_round(self, case: CaseId) -> Measurement:
        if problem := self.catalog.problem_of(case):
            return Measurement(**case._asdict(), status="failed", reason=problem)
        if case not in self.catalog.cases:
            return Measurement(
                **case._asdict(), status="skipped", reason="the suite has no such case with this commit's code"
            )
        entry = self.catalog.cases[case]
        return entry.named(Measurement(status="skipped" if entry.skip_reason else "ok", reason=entry.skip_reason))

    def _add(self, case: CatalogCase, outcome: Measurement) -> None:
        self.measurements[case.id] = combined([*self.measurements[case.id].parts, case.named(outcome)])

    def _open_cases(self, cases: Iterable[CaseId]) -> list[CatalogCase]:
        return [self.catalog.cases[case] for case in cases if self.measurements[case].status == "ok"]

    def _fill_setup_caches(self, cases: Sequence[CatalogCase]) -> None:
        users: dict[str, list[CatalogCase]] = {}
        for case in cases:
            if (key := case.benchmark.description.get("setup_cache_key")) and key not in self._cache_folders:
                users.setdefault(key, []).append(case)
        for key, sharing in users.items():
            folder = Path(tempfile.mkdtemp(dir=self._scratch.folder))
            timeout = max(self._timeout(case, "setup_cache_timeout") for case in sharing)
            task = Task(action="setup_cache", timeout=timeout, case=sharing[0], cache_folder=folder)
            if self._pool and (outcome := self._pool.run_one(task)).status != "ok":
                for case in sharing:
                    self._add(case, Measurement(status="failed", reason=f"setup_cache failed: {outcome.reason}"))
            else:
                self._cache_folders[key] = folder

    def _task(self, action: Action, case: CatalogCase, brief: bool = False) -> Task:
        known = self.measurements[case.id]
        return Task(
            action=action,
            timeout=self._timeout(case, "timeout"),
            process_key=_process_key(case),
            case=case,
            cache_folder=self._cache_folders.get(case.benchmark.description.get("setup_cache_key", "")),
            is_first_round=not known.parts,
            calls_per_sample=known.calls_per_sample,
            brief=brief,
        )

    def _timeout(self, case: CatalogCase, name: str) -> float:
        description = case.benchmark.description
        return float(description.get(name) or description.get("timeout") or self._default_timeout)

    def _implausibility(self, case: CaseId, outcome: Measurement) -> str | None:
        known, (samples,) = self.measurements[case], outcome.samples or [[]]
        outcome = replace(outcome, bytes_moved=outcome.bytes_moved or known.bytes_moved)
        fastest_gbs = self.ceiling_gbs and self.ceiling_gbs * self._device.most_ceilings
        return implausibility(samples, known.unit) or impossible_rate(BANDWIDTH, outcome, fastest_gbs)


def _process_key(case: CatalogCase) -> object:
    """Kernel cases share a round's process. Others were written for asv, which gives each a process to spoil."""
    if case.benchmark.is_kernel:
        return "kernels"
    # A process's peak memory never falls again.
    return case.id if case.benchmark.description["type"] == "peakmemory" else case.benchmark.name
