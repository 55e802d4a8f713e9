"""Times the peers of a session's cases. After each of our rounds, each peer has one in a fresh process of its own.

So nothing that a peer does, to its tensors, to torch's settings or to its process, can reach our own result.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from perf_history.measure.processes.messages import NOT_INSTALLED, Action, Task
from perf_history.measure.processes.workers import IMPORT_TIMEOUT_S
from perf_history.measure.session import Session
from perf_history.measure.suites.asv_session import AsvSession
from perf_history.measure.suites.catalog import CatalogCase
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement
from perf_history.model.peers import PeerResult, encode_peers
from perf_history.system.progress import Tick, stage
from perf_history.system.text import storable

_Run = Callable[[Task], Any]


def measure(session: Session, cases: Sequence[CaseId], rounds: int, *, with_peers: bool) -> None:
    """As `Session.measure`, which leaves the peers alone. Their results go into our own measurements."""
    peers: dict[str, _PeerSession] = {}

    def run_round(due: Sequence[CaseId]) -> None:
        cases_of: dict[str, list[CaseId]] = defaultdict(list)
        for case in due if with_peers else ():
            for name in _declared(session.measurements[case]):
                cases_of[name].append(case)
        for name, own in cases_of.items():
            peers[name] = peers.get(name) or _PeerSession(cast(AsvSession, session), name)  # no other has peers
            peers[name].follow(own)

    session.measure(cases, rounds, after_round=run_round)
    for case in cases if peers else ():
        ours = session.measurements[case]
        results = [peers[name].result(case, packages) for name, packages in _declared(ours).items()]
        session.measurements[case] = replace(ours, peers=encode_peers(results))


def _declared(ours: Measurement) -> Mapping[str, Sequence[str]]:
    return ours.check.peers if ours.check and ours.status == "ok" else {}


class _PeerSession(AsvSession):
    """The same cases with one peer's call in place of ours.

    It prepares nothing in parallel: a peer that tunes itself on a busy card would choose badly, and keep its choice.
    """

    def __init__(self, ours: AsvSession, name: str) -> None:
        where = ours.suite_folder, ours._scratch, ours._device, ours._default_timeout, ours.progress
        super().__init__(ours._pool, lambda: ours.catalog, *where, ours.python)
        self.ceilings, self._cache_folders = ours.ceilings, ours._cache_folders
        self._name = name
        # By benchmark, and by whether the case is still unchecked: one that is too slow leaves the checked ones be.
        self._given_up: dict[tuple[str, bool], Measurement] = {}
        self._versions: dict[tuple[str, ...], dict[str, str]] = {}

    def follow(self, cases: Sequence[CaseId]) -> None:
        self.measurements |= {case: self._before_any_round(case) for case in cases if case not in self.measurements}
        if due := [case.id for case in self._open_cases(cases)]:
            with stage(self.progress, f"peer {self._name}", len(due)) as tick:
                self.run_round(due, tick=tick)

    def result(self, case: CaseId, packages: Sequence[str]) -> PeerResult:
        found = self.measurements[case]
        return PeerResult(
            name=self._name,
            status=found.status,
            reason=found.reason and storable(found.reason),
            value=found.value,
            host_cost_s=found.metrics.get("host_cost_s") if found.status == "ok" else None,
            versions={} if found.status == "skipped" else self._versions_of(tuple(packages)),
            disturbance=found.disturbance,
        )

    def _versions_of(self, packages: tuple[str, ...]) -> dict[str, str]:
        """As the measuring processes see them. It is a task apart, so that a peer which crashes has versions too."""
        if packages not in self._versions:
            task = Task(action="versions", timeout=IMPORT_TIMEOUT_S, packages=packages)
            self._versions[packages] = json.loads(self._run_alone(task).toolchain or "{}")
        return self._versions[packages]

    def _task(self, action: Action, case: CatalogCase, brief: bool = False) -> Task:
        return replace(super()._task(action, case, brief), peer=self._name)

    def _measure_each(
        self, run: _Run, cases: Sequence[CatalogCase], brief: bool, tick: Tick
    ) -> dict[CaseId, Measurement]:
        return super()._measure_each(self._sparing(run), cases, brief, tick)

    def _trace(self, run: _Run, untimed: Mapping[CaseId, Measurement], brief: bool) -> dict[CaseId, Measurement]:
        return super()._trace(self._sparing(run), untimed, brief)

    def _sparing(self, run: _Run) -> _Run:
        """A peer hangs, or is missed, once for a benchmark. The time limits of all cases would add up to hours."""

        def run_unless_given_up(task: Task) -> Any:
            if task.case is None:
                return run(task)
            if task.copies > 1:
                return Measurement(status="skipped", reason="a peer's sustained rate is not kept")
            key = task.case.benchmark.name, task.checks
            if key in self._given_up:
                return self._given_up[key]
            outcome = run(task)
            if outcome == task.timed_out:
                self._given_up[key] = replace(outcome, reason=f"not tried, since another case {outcome.reason}")
            elif (outcome.reason or "").startswith(NOT_INSTALLED):
                self._given_up[key] = outcome
            return outcome

        return run_unless_given_up
