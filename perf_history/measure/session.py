"""Measures the cases of one suite against the code of one commit, round by round."""

import errno
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from perf_history.measure.devices.base import Device
from perf_history.measure.devices.card import Card
from perf_history.measure.devices.pool import disturbance_of
from perf_history.measure.environments.interpreter import HOST, Interpreter
from perf_history.measure.plausibility import implausibility, impossible_rate
from perf_history.measure.probes.calls import Probe
from perf_history.measure.processes.messages import KERNELS, Task
from perf_history.measure.processes.scratch import Scratch
from perf_history.measure.processes.workers import IMPORT_TIMEOUT_S, WorkerPool
from perf_history.measure.suites.catalog import Catalog, CatalogCase
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement, combined
from perf_history.model.metrics import BANDWIDTH, COMPUTE
from perf_history.system.progress import ProgressCallback, Tick, stage
from perf_history.system.text import count

# Each compiling process also holds a case's tensors on the device.
MOST_COMPILERS = 8
_FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)


class Session(ABC):
    """Each way of declaring benchmarks has a subclass, in `suites`."""

    def __init__(
        self,
        pool: WorkerPool | None,
        discover: Callable[[], Catalog],
        suite_folder: Path,
        scratch: Scratch,
        device: Device,
        default_timeout: float,
        progress: ProgressCallback,
        python: Interpreter = HOST,
    ) -> None:
        self.python, self.device_tools = python, device.toolchain
        self._discover, self.suite_folder, self.progress = discover, suite_folder, progress
        # All rounds so far, combined. A case has none until its first.
        self.measurements: dict[CaseId, Measurement] = {}
        # By column. Sessions that take turns on one card may share it.
        self.ceilings: dict[str, float | None] = {}
        # The digests of outputs that the same suite's oracle has passed in another session.
        self.right_digests: Mapping[CaseId, str] = {}
        self._is_card = isinstance(device, Card)
        self._pool, self._scratch, self._device, self._default_timeout = pool, scratch, device, default_timeout

    @functools.cached_property
    def catalog(self) -> Catalog:
        """Waits for the import, so that sessions which are opened together import side by side."""
        return self._discover()

    def measure(
        self, cases: Sequence[CaseId], default_rounds: int, after_round: Callable[[list[CaseId]], None] = lambda _: None
    ) -> None:
        self.prepare(cases)
        rounds = {case.id: case.benchmark.rounds or default_rounds for case in self._open_cases(cases)}
        most = max(rounds.values(), default=0)
        for done in range(most):
            if due := [case.id for case in self._open_cases(cases) if done < rounds[case.id]]:
                with stage(self.progress, f"round {done + 1} of {most}", len(due)) as tick:
                    self.run_round(due, tick=tick)
                after_round(due)
        self.measure_matrix_rate()

    def prepare(self, cases: Sequence[CaseId], label: str = "") -> None:
        """Does all slow work that must not overlap with timing."""
        self.measurements |= {case: self._before_any_round(case) for case in cases}
        with stage(self.progress, f"preparing {count(len(cases), 'case')}{label}", len(cases)) as tick:
            self._prepare(cases, tick)

    def survey(self, cases: Sequence[CaseId], label: str) -> dict[CaseId, Measurement]:
        """The generated code and the files of those cases for which one untimed call tells them."""
        self.measurements |= {case: self._before_any_round(case) for case in cases}
        runnable = self._open_cases(cases)
        with stage(self.progress, f"looking at {count(len(runnable), 'case')}{label}", len(runnable)) as tick:
            found = dict(self._surveyed(runnable, tick))
        self.measurements = {case: one for case, one in self.measurements.items() if case not in cases}
        return {case: one for case, one in found.items() if one.status == "ok" and one.generated is not None}

    def passed_digests(self) -> dict[CaseId, str]:
        """Of the outputs that have passed their oracle."""
        return {case: one.check.digest for case, one in self.measurements.items() if one.check}

    def run_round(self, cases: Iterable[CaseId], *, brief: bool = False, tick: Tick = lambda: None) -> None:
        """Measures once more, in fresh processes, each of these cases that has not ended."""
        open_cases = self._open_cases(cases)
        if not open_cases:
            return
        disturbance = disturbance_of(self._device)
        outcomes = self._outcomes(open_cases, brief, tick)
        # Work that fits between these two looks touches one round, which the median over rounds passes over.
        disturbance = disturbance or disturbance_of(self._device)
        for case in open_cases:
            outcome = outcomes[case.id]
            if outcome.status == "ok" and (fault := self._implausibility(case.id, outcome)):
                outcome = replace(outcome, status="failed", reason=fault, value=None, samples=None)
            self._add(case, replace(outcome, disturbance=outcome.disturbance or disturbance))

    def measure_matrix_rate(self) -> None:
        """Only if a case declared FLOPs. It heats the card, so it comes after the rounds, and judges them then."""
        if "ceiling_tflops" not in self.ceilings and any(one.flops for one in self.measurements.values()):
            found = self._run_alone(Task(action="matrix_ceiling", timeout=IMPORT_TIMEOUT_S, process_key=KERNELS))
            self.ceilings["ceiling_tflops"] = found.ceiling_tflops
        fastest = (self.ceilings.get("ceiling_tflops") or 0) * self._device.most_matrix_ceilings
        for case in self._open_cases(self.measurements):
            if fault := impossible_rate(COMPUTE, self.measurements[case.id], fastest):
                self._add(case, Measurement(status="failed", reason=fault))

    def probe(self, cases: Sequence[CaseId], probe: Probe, launcher: Sequence[str] = ()) -> dict[CaseId, Measurement]:
        """Makes each measured case's call under a profiler, in a process that the words of `launcher` may start."""
        return dict.fromkeys(cases, Measurement(status="skipped", reason="a command makes its calls by itself"))

    def may_lack_space(self, failure: str) -> bool:
        """Whether a full disk is the likely cause. A compiler or a dying process does not always say so."""
        says_so = any(os.strerror(number) in failure for number in _FULL_DISK_ERRORS)
        return says_so or self._scratch.is_full()

    @abstractmethod
    def _outcomes(self, cases: Sequence[CatalogCase], brief: bool, tick: Tick) -> dict[CaseId, Measurement]:
        """One round."""

    def _prepare(self, cases: Sequence[CaseId], tick: Tick) -> None:  # noqa: B027
        """Where naming the cases has run them, nothing is left to do."""

    def _surveyed(self, cases: Sequence[CatalogCase], tick: Tick) -> Iterator[tuple[CaseId, Measurement]]:
        """A command may do its work in another process, where nothing sees it."""
        return iter(())

    def _measure_memory_ceilings(self, run: Callable[[Task], Any]) -> None:
        if "ceiling_gbs" not in self.ceilings:
            found = run(Task(action="ceiling", timeout=IMPORT_TIMEOUT_S, process_key=KERNELS))
            self.ceilings |= {"ceiling_gbs": found.ceiling_gbs, "peak_gbs": found.peak_gbs}

    def _side_by_side(self, tasks: Collection[Task]) -> Iterator[tuple[Task, Any]]:
        if self._pool and tasks:
            yield from self._pool.run(tasks, min(len(os.sched_getaffinity(0)), MOST_COMPILERS))

    def _probed(self, tasks: Sequence[Task], probe: Probe, launcher: Sequence[str]) -> list[Any]:
        pool, probing = cast(WorkerPool, self._pool), [replace(task, probe=probe) for task in tasks]
        with pool.in_turn() as run:
            return pool.run_under(launcher, probing) if launcher else list(map(run, probing))

    def _run_alone(self, task: Task) -> Measurement:
        if self._pool is None:
            return Measurement()
        with self._pool.in_turn() as run:
            outcome: Measurement = run(task)
            return outcome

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
        known = self.measurements[case.id]
        self.measurements[case.id] = combined([*known.parts, case.named(outcome.with_kernels(known.generated))])

    def _captures(self, case: CaseId) -> bool:
        """Once, unless an autotuner may choose anew in each process."""
        known = self.measurements[case]
        return known.is_autotuned or not known.parts

    def _open_cases(self, cases: Iterable[CaseId]) -> list[CatalogCase]:
        return [self.catalog.cases[case] for case in cases if self.measurements[case].status == "ok"]

    def _implausibility(self, case: CaseId, outcome: Measurement) -> str | None:
        known, (samples,) = self.measurements[case], outcome.samples or [[]]
        outcome = replace(outcome, bytes_moved=outcome.bytes_moved or known.bytes_moved)
        fastest_gbs = (self.ceilings.get("ceiling_gbs") or 0) * self._device.most_ceilings
        return implausibility(samples, known.unit) or impossible_rate(BANDWIDTH, outcome, fastest_gbs)
