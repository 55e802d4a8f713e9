"""Where and how one command measures."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perf_history.measure import naming
from perf_history.measure.checkout.build import BuildError
from perf_history.measure.checkout.code import CHECKOUT_NAME, prepare_code
from perf_history.measure.checkout.isolation import CodeTree
from perf_history.measure.devices import DEVICE_VARIABLE, open_device
from perf_history.measure.devices.base import Device
from perf_history.measure.devices.pool import Cards, given_cards
from perf_history.measure.devices.stand_in import refuse_stand_in
from perf_history.measure.environments.interpreter import HOST, UNKNOWN, Interpreter
from perf_history.measure.processes.scratch import Scratch, open_scratch
from perf_history.measure.processes.workers import WorkerPool
from perf_history.measure.session import Session
from perf_history.measure.suites.asv_session import AsvSession
from perf_history.measure.suites.catalog import Catalog
from perf_history.measure.suites.command import Command, CommandSession, ResultReader
from perf_history.measure.suites.overlay import lay_suite_over
from perf_history.measure.suites.pytest_.messages import PytestSuite
from perf_history.measure.suites.pytest_.session import PytestSession
from perf_history.model.collectors import CommandCollector, PytestCollector
from perf_history.settings import Settings
from perf_history.system.errors import UserError
from perf_history.system.fields import Fields
from perf_history.system.git import Repository
from perf_history.system.progress import ProgressCallback, ignore


@dataclass(frozen=True)
class DeviceOptions:
    device: str | None = None
    machine: str | None = None
    cards: int | None = None
    wait: float | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        fields = Fields(vars(self))
        fields.value("cards", int, "a whole number")
        fields.positive("cards")
        fields.number("wait")


@dataclass(frozen=True)
class MeasureContext:
    """What all sessions of one command share."""

    settings: Settings
    repository: Repository
    device: Device
    machine: str
    options: DeviceOptions
    read_results: ResultReader  # handed in, since the readers of files come after this part
    progress: ProgressCallback = ignore
    cards: Cards | None = None  # those to choose from, until `device` is the one that is held
    wanted: str = ""  # a selection. A suite that has to run a test to name its cases may leave out the others

    @property
    def env(self) -> str:
        return naming.measured_environment(self.settings)

    @classmethod
    def open(
        cls,
        settings: Settings,
        repository: Repository,
        options: DeviceOptions,
        read_results: ResultReader,
        progress: ProgressCallback = ignore,
    ) -> "MeasureContext":
        device = open_device(options.device, for_another_python=settings.has_own_python)
        refuse_stand_in(device, settings.store, settings.results_dir)
        naming.note_unused_matrix(settings)
        cards = Cards(given_cards(device, options.cards), options.wait)
        machine = naming.machine_name(device, options.machine)
        return cls(settings, repository, device, machine, options, read_results, progress, cards)

    def flags(self) -> dict[str, Any]:
        """Those with which a printed command measures in the same way."""
        return {"--device": self.device.kind, "--machine": self.options.machine, "--cards": self.options.cards}

    @contextmanager
    def holding_card(self, *, for_timing: bool = True) -> Iterator["MeasureContext"]:
        """Gives the context of one card. All its sessions run on that card."""
        with (self.cards or Cards([self.device])).claim(for_timing=for_timing) as card:
            yield replace(self, device=card, cards=None)

    @contextmanager
    def session(self, commit: str | None, *, own_suite: bool = False, lent: bool = False) -> Iterator[Session]:
        """Imports `commit`, or the working tree for None. The suite is the working tree's unless `own_suite`.

        A command's program is the commit's own, unless it is `lent` by the checkout in `benchmark_dir`.
        """
        if not own_suite:
            self._require_suite()
        with ExitStack() as stack:
            scratch = stack.enter_context(open_scratch())
            settings, suite_folder = self.settings, self.settings.benchmark_dir
            if own_suite:
                suite_folder = scratch.folder / CHECKOUT_NAME / suite_folder.relative_to(self.repository.root)
            rest = suite_folder, scratch, self.device, settings.benchmark_timeout, self.progress
            try:
                with _naming_a_full_disk(scratch):
                    amend = None if own_suite else self._overlay(commit, lent)
                    code, python = prepare_code(
                        settings, self.repository, commit, scratch.folder, scratch, self._variables(), amend
                    )
            except BuildError as error:
                unbuilt = Catalog(problems={"": f"the build failed: {error}"})
                yield AsvSession(None, lambda: unbuilt, *rest, UNKNOWN if settings.has_own_python else HOST)
                return
            if isinstance(settings.collector, CommandCollector):
                yield CommandSession(self._command(settings.collector, code, python, scratch), *rest, python)
                return
            pool = stack.enter_context(closing(self._start_pool(code, python, suite_folder, scratch)))

            def discover() -> Catalog:
                with _naming_a_full_disk(scratch):
                    return replace(pool.discover(), folder=settings.benchmark_dir)

            yield (PytestSession if settings.collector else AsvSession)(pool, discover, *rest, python)

    def _require_suite(self) -> None:
        if self.settings.collector is None and not (self.settings.benchmark_dir / "__init__.py").is_file():
            raise UserError(f"{self.settings.benchmark_dir} has no __init__.py. Is `benchmark_dir` right?")

    def _project_in(self, tree: Path) -> Path:
        """Where pytest or the command runs."""
        return Path(os.path.normpath(tree / self.settings.repo_subdir))

    def _overlay(self, commit: str | None, lent: bool) -> Callable[[Path], None] | None:
        """Tests run inside the checkout, so those of another tree are copied into it."""
        collector, source = self.settings.collector, self.settings.benchmark_dir
        is_in_place = commit is None and source == self._project_in(self.repository.root)
        if collector is None or is_in_place or (isinstance(collector, CommandCollector) and not lent):
            return None
        return lambda checkout: lay_suite_over(collector, source, self._project_in(checkout))

    def _variables(self) -> dict[str, str]:
        return {
            **self.device.environment(),
            **naming.matrix_variables(self.settings),
            DEVICE_VARIABLE: self.device.kind,
            "ASV_ENV_NAME": self.env,
            "ASV_ENV_TYPE": naming.ENVIRONMENT_TYPE,
        }

    def _command(self, collector: CommandCollector, code: CodeTree, python: Interpreter, scratch: Scratch) -> Command:
        folder, timeout = self._project_in(code.checkout), self.settings.benchmark_timeout
        return Command(
            collector,
            folder,
            code,
            python,
            self._variables(),
            scratch,
            self.read_results,
            timeout,
            self.options.verbose,
        )

    def _start_pool(self, code: CodeTree, python: Interpreter, suite_folder: Path, scratch: Scratch) -> WorkerPool:
        suite: Path | PytestSuite = suite_folder
        if isinstance(collector := self.settings.collector, PytestCollector):
            if python.versions is not None and "pytest" not in python.versions:
                raise UserError(f"The setting `pytest` needs pytest, and {python.program} lacks it.")
            if python is HOST and not importlib.util.find_spec("pytest"):
                raise UserError("The setting `pytest` needs pytest. Install it beside perf-history.")
            suite = PytestSuite(self._project_in(code.checkout), collector.arguments, self.wanted)
        return WorkerPool(
            code,
            suite,
            scratch,
            python,
            self._variables(),
            always_spawn=self.settings.always_spawn or not self.device.can_fork,
            show_output=self.options.verbose,
        )


@contextmanager
def _naming_a_full_disk(scratch: Scratch) -> Iterator[None]:
    """git, for one, may say no more than that it could not write a file."""
    try:
        yield
    except UserError as error:
        if scratch.is_full():
            raise UserError(f"The disk is full at {scratch.folder.parent}. Make room or set TMPDIR. {error}") from None
        raise
