"""Imports the two sides of a change, with the head's suite and with the base's."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from perf_history.measure.context import MeasureContext
from perf_history.measure.session import Session
from perf_history.measure.suites.catalog import Catalog
from perf_history.settings import Settings
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.workflows.gate.change import BUILD_SETTINGS, GatedChange
from perf_history.workflows.paired_rounds import PairedRounds


@dataclass(frozen=True)
class Pairing:
    rounds: PairedRounds
    base: Session
    head: Session
    base_catalog: Catalog  # what the base's own suite has


class Sides(ExitStack):
    def __init__(self, context: MeasureContext, change: GatedChange, rules: Settings) -> None:
        super().__init__()
        self._context, self._change, self._rules = context, change, rules
        self._base_settings = change.base_settings
        self.notes: list[str] = []

    def with_heads_suite(self) -> Pairing:
        """The base also has its own suite where that differs, for the cases that the head's cannot run on it."""
        change = self._change
        head = self._open(change.head_settings, change.head, own_suite=change.head_brings_suite)
        own = self._open_base(None) if change.base_has_suite and not change.runs_bases_suite else None
        base = self._open_base(head.suite_folder, is_first=own is None)
        # A base without a suite has nothing that could vanish, and need not build.
        catalog = (own or base).catalog if own or change.runs_bases_suite else Catalog()
        rounds = PairedRounds(base, head, self._rules, brief=True, fallback=own, base_catalog=catalog)
        return Pairing(rounds, base, head, catalog)

    def with_bases_suite(self) -> Pairing:
        base = self._open_base(None)
        head = self._open(replace(self._change.head_settings, benchmark_dir=base.suite_folder), self._change.head)
        return Pairing(PairedRounds(base, head, self._rules, brief=True), base, head, base.catalog)

    def _open_base(self, suite_folder: Path | None, *, is_first: bool = True) -> Session:
        """None stands for its own suite. Build settings can rot, so the head's are tried too."""

        def opened(settings: Settings) -> Session:
            settings = replace(settings, benchmark_dir=suite_folder or settings.benchmark_dir)
            return self._open(settings, self._change.base, own_suite=suite_folder is None)

        own = self._base_settings
        mended = replace(own, **{name: getattr(self._change.head_settings, name) for name in BUILD_SETTINGS})
        if mended == own or not is_first:
            return opened(own)
        session = None
        with suppress(UserError):
            session = opened(own)
        if session and not session.catalog.problems:
            return session
        second = opened(mended)
        if session and len(second.catalog.cases) <= len(session.catalog.cases):
            return session
        self._base_settings = mended
        names = ", ".join(name for name in BUILD_SETTINGS if getattr(own, name) != getattr(mended, name))
        self.notes.append(
            f"The base does not build or import with its own {names}, so it was measured with the change's."
        )
        return second

    def _open(self, settings: Settings, commit: Commit | None, *, own_suite: bool = False) -> Session:
        context = replace(self._context, settings=settings)
        return self.enter_context(context.session(commit.hash if commit else None, own_suite=own_suite))
