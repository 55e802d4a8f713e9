"""Measures the cases of one suite against the code of one commit, round by round."""

import errno
import os
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from perf_history.measure import naming
from perf_history.measure.checkout.build import BuildError
from perf_history.measure.checkout.code import CHECKOUT_NAME, prepare_code
from perf_history.measure.devices import DEVICE_VARIABLE
from perf_history.measure.devices.base import Device
from perf_history.measure.devices.pool import Cards, disturbance_of
from perf_history.measure.plausibility import implausibility
from perf_history.measure.processes.messages import Action, Catalog, CatalogCase, Task
from perf_history.measure.processes.scratch import Scratch, open_scratch
from perf_history.measure.processes.workers import IMPORT_TIMEOUT_S, WorkerPool
from perf_history.measure.record import Record
from perf_history.model.case import CaseId
from perf_history.settings import Settings
from perf_history.system.errors import UserError
from perf_history.system.git import Repository

# Each compiling process also holds a case's tensors on the device.
_MOST_COMPILERS = 8
_FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)

Tick = Callable[[], None]


@dataclass(frozen=True)
class MeasureContext:
    """What all sessions of one command share."""

    settings: Settings
    repository: Repository
    device: Device
    machine: str
    show_output: bool = False
    cards: Cards | None = None  # those to choose from, until `device` is the one that is held

    @property
    def env(self) -> str:
        return naming.environment_name(self.settings, naming.matrix_variables(self.settings))

    @contextmanager
    def session(self, commit: str | None, *, own_suite: bool = False) -> Iterator["Session"]:
        """Imports `commit`, or the working tree for None. The suite is the working tree's unless `own_suite`."""
        if not own_suite and not (self.settings.benchmark_dir / "__init__.py").is_file():
            raise UserError(f"{self.settings.benchmark_dir} has no __init__.py. Is `benchmark_dir` right?")
        with ExitStack() as stack:
            scratch = stack.enter_context(open_scratch())
            suite_folder = self.settings.benchmark_dir
            if own_suite:
                suite_folder = scratch.folder / CHECKOUT_NAME / suite_folder.relative_to(self.repository.root)
            pool: WorkerPool | None
            try:
                pool = stack.enter_context(closing(self._start_pool(commit, suite_folder, scratch)))
                found = pool.run_one(Task(action="discover", timeout=IMPORT_TIMEOUT_S))
                catalog = found.catalog or Catalog(problems={"": f"reading the suite failed: {found.reason}"})
            except BuildError as error:
                pool, catalog = None, Catalog(problems={"": f"the build failed: {error}"})
            except UserError as error:
                # git, for one, may say no more than that it could not write a file.
                if scratch.is_full():
                    raise UserError(
                        f"The disk is full at {scratch.folder.parent}. Make room or set TMPDIR. {error}"
                    ) from None
                raise
            yield Session(self, pool, catalog, suite_folder, scratch)

    def _start_pool(self, commit: str | None, suite_folder: Path, scratch: Scratch) -> WorkerPool:
        variables = {
            **self.device.environment(),
            **naming.matrix_variables(self.settings),
            DEVICE_VARIABLE: self.device.kind,
            "ASV_ENV_NAME": self.env,
            "ASV_ENV_TYPE": naming.ENVIRONMENT_TYPE,
        }
        code = prepare_code(self.settings, self.repository, commit, scratch.folder, scratch)
        return WorkerPool(
            code,
            suite_folder,
            scratch,
            variables,
            always_spawn=self.settings.always_spawn or not self.device.can_fork,
            show_output=self.show_output,
        )


class Session:
    def __init__(
        self, context: MeasureContext, pool: WorkerPool | None, catalog: Catalog, suite_folder: Path, scratch: Scratch
    ) -> None:
        self.catalog, self.suite_folder = catalog, suite_folder
        self.records: dict[CaseId, Record] = {}
        self.ceiling_gbs: float | None = None
        self.ceiling_tflops: float | None = None
        self._context, self._pool, self._scratch = context, pool, scratch
        self._cache_folders: dict[str, Path] = {}

    def prepare(self, cases: Sequence[CaseId], tick: Tick = lambda: None) -> None:
        """Opens a record for each case, and does all slow work that must not overlap with timing."""
        self.records.update({case: self._new_record(case) for case in cases})
        self._fill_setup_caches(self._open_cases(cases))
        kernels = [case for case in self._open_cases(cases) if case.benchmark.is_kernel]
        if self._pool is None or not kernels:
            return
        # Neighbours in the grid share a kernel, and would wait for each other.
        random.Random(0).shuffle(kernels)
        tasks = [self._task("compile", case) for case in kernels]
        for task, outcome in self._pool.run(tasks, min(_usable_cores(), _MOST_COMPILERS)):
            # Any other failure may come from sharing the device, and shows again in the first round if it is real.
            if task.case and outcome.timed_out:
                self.records[task.case.id].add(outcome)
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
        random.Random(len(self.records[open_cases[0].id].rounds)).shuffle(kernels)
        ordered = [*kernels, *(case for case in open_cases if not case.benchmark.is_kernel)]
        tasks = {self._task("measure", case, brief): self.records[case.id] for case in ordered}
        disturbance = disturbance_of(self._context.device)
        for task, outcome in self._pool.run(tasks):
            record = tasks[task]
            record.add(outcome)
            if record.status == "ok" and (fault := self._implausibility(record)):
                record.end("failed", fault)
            tick()
        # Work that fits between these two looks touches one round, which the median over rounds passes over.
        disturbance = disturbance or disturbance_of(self._context.device)
        for record in tasks.values():
            if record.status in ("ok", "failed"):
                record.doubt(disturbance)

    def measure_matrix_rate(self) -> None:
        """Only if a case declared FLOPs. It comes after the rounds, because it heats the card."""
        if self.ceiling_tflops is None and any(record.facts and record.facts.flops for record in self.records.values()):
            self.ceiling_tflops = self._ceiling("matrix_ceiling")

    def may_lack_space(self, failure: str) -> bool:
        """Whether a full disk is the likely cause. A compiler or a dying process does not always say so."""
        says_so = any(os.strerror(number) in failure for number in _FULL_DISK_ERRORS)
        return says_so or self._scratch.is_full()

    def _ceiling(self, action: Action) -> float | None:
        samples = self._pool.run_one(Task(action=action, timeout=IMPORT_TIMEOUT_S)).samples if self._pool else []
        return samples[0] if samples else None

    def _new_record(self, case: CaseId) -> Record:
        if problem := self.catalog.problem_of(case):
            return Record(case, None, "failed", problem)
        if case not in self.catalog.cases:
            return Record(case, None, "skipped", "the suite has no such case with this commit's code")
        entry = self.catalog.cases[case]
        return Record(case, entry.benchmark, "skipped" if entry.skip_reason else "ok", entry.skip_reason)

    def _open_cases(self, cases: Iterable[CaseId]) -> list[CatalogCase]:
        return [self.catalog.cases[case] for case in cases if self.records[case].status == "ok"]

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
                    self.records[case.id].end("failed", f"setup_cache failed: {outcome.reason}")
            else:
                self._cache_folders[key] = folder

    def _task(self, action: Action, case: CatalogCase, brief: bool = False) -> Task:
        record = self.records[case.id]
        return Task(
            action=action,
            timeout=self._timeout(case, "timeout"),
            process_key=_process_key(case),
            case=case,
            cache_folder=self._cache_folders.get(case.benchmark.description.get("setup_cache_key", "")),
            is_first_round=not record.rounds,
            calls_per_sample=record.calls_per_sample,
            brief=brief,
        )

    def _timeout(self, case: CatalogCase, name: str) -> float:
        description = case.benchmark.description
        return float(description.get(name) or description.get("timeout") or self._context.settings.benchmark_timeout)

    def _implausibility(self, record: Record) -> str | None:
        fastest_gbs = self.ceiling_gbs and self.ceiling_gbs * self._context.device.most_ceilings
        unit = record.benchmark.unit if record.benchmark else ""
        return implausibility(record.rounds[-1], unit, record.facts.bytes_moved if record.facts else None, fastest_gbs)


def _process_key(case: CatalogCase) -> object:
    """Kernel cases share a round's process. Others were written for asv, which gives each a process to spoil."""
    if case.benchmark.is_kernel:
        return "kernels"
    # A process's peak memory never falls again.
    return case.id if case.benchmark.description["type"] == "peakmemory" else case.benchmark.name


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
