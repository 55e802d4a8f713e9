"""Imports the two sides of a change, with the head's suite and with the base's."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perf_history.measure.context import MeasureContext
from perf_history.measure.session import Session
from perf_history.measure.suites.catalog import Catalog
from perf_history.settings import Settings
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.workflows.gate.change import GatedChange
from perf_history.workflows.paired_rounds import PairedRounds


@dataclass(frozen=True)
class Pairing:
    rounds: PairedRounds
    base: Session
    head: Session
    base_catalog: Catalog  # what the base's own suite has


class Sides(ExitStack):
    """Both sides get the limits and the matrix of `rules`."""

    def __init__(self, context: MeasureContext, change: GatedChange, rules: Settings) -> None:
        super().__init__()
        self._context, self._change, self._rules = context, change, rules
        self._own_builds = change.bases_own_builds()
        mended = change.with_heads_build().base_settings
        # Build settings can rot, so the head's are tried too.
        self._builds = self._own_builds + [mended] * (mended not in self._own_builds)
        self.notes: list[str] = []

    def with_heads_suite(self) -> Pairing:
        """The base also has its own suite where that differs, for the cases that the head's cannot run on it."""
        change = self._change
        head = self._open(change.head_settings, change.head, own_suite=change.head_brings_suite)
        own = self._open_base(None) if change.base_has_suite and not change.runs_bases_suite else None
        base = self._open_base(head.suite_folder)
        # A base without a suite has nothing that could vanish, and need not build.
        catalog = (own or base).catalog if own or change.runs_bases_suite else Catalog()
        rounds = PairedRounds(base, head, self._rules, brief=True, fallback=own, base_catalog=catalog)
        return Pairing(rounds, base, head, catalog)

    def with_bases_suite(self) -> Pairing:
        base = self._open_base(None)
        suite: dict[str, Any] = {"benchmark_dir": base.suite_folder, "collector": self._change.base_settings.collector}
        head = self._open(replace(self._change.head_settings, **suite), self._change.head, lent=True)
        return Pairing(PairedRounds(base, head, self._rules, brief=True), base, head, base.catalog)

    def with_own_suites(self) -> Pairing:
        base, commit = self._open_base(None), self._change.head
        head = self._open(self._change.head_settings, commit, own_suite=commit is not None)
        return Pairing(PairedRounds(base, head, self._rules, brief=True), base, head, base.catalog)

    def _open_base(self, suite_folder: Path | None) -> Session:
        """None stands for its own suite. The first call settles how the base is built."""
        opened, errors = [], []
        for build in self._builds:
            collector = self._change.head_settings.collector
            settings = replace(build, benchmark_dir=suite_folder, collector=collector) if suite_folder else build
            try:
                session = self._open(settings, self._change.base, own_suite=suite_folder is None)
                problems = session.catalog.problems
            except UserError as error:
                errors.append(error)
                continue
            opened.append((build, session))
            if not problems:
                break
        if not opened:
            raise errors[-1]
        build, session = max(opened, key=lambda one: len(one[1].catalog.cases))
        if len(self._builds) > 1 and build not in self._own_builds:
            names = ", ".join(self._change.altered_build_settings)
            self.notes.append(
                f"The base does not build or import with its own {names}, so it was measured with the change's."
            )
        self._builds = [build]
        return session

    def _open(
        self, settings: Settings, commit: Commit | None, *, own_suite: bool = False, lent: bool = False
    ) -> Session:
        context = replace(self._context, settings=replace(settings, env_matrix=self._rules.env_matrix))
        return self.enter_context(context.session(commit.hash if commit else None, own_suite=own_suite, lent=lent))
