"""Builds, checks and times one case of a kernel suite, inside a measuring process."""

import contextlib
import copy
import random
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from asv_runner.benchmarks.mark import SkipNotImplemented

from perf_history.measure.devices import open_device
from perf_history.measure.devices.base import WARMUP_CALLS
from perf_history.measure.devices.recording import Recording
from perf_history.measure.generated.capture import captured
from perf_history.measure.probes.calls import Probe, probed
from perf_history.measure.suites.case import Case
from perf_history.measure.suites.checking import OutputCheck
from perf_history.measure.suites.state import State, digest_of, name_in_suite, same_bits, tensors_of
from perf_history.model.measurement import Measurement, overlaid
from perf_history.model.metrics import METRICS

if TYPE_CHECKING:
    from perf_history.measure.suites.kernel import KernelSuite

DEFAULT_SAMPLES = 20


@dataclass(frozen=True)
class KernelCase:
    suite: "KernelSuite"
    values: Sequence[Any]
    peer: str | None = None

    def compile(self) -> Measurement:
        with _skipping():
            (case := self._build()).call()
            return self._captured(case)

    def probe(self, probe: Probe) -> Measurement:
        with _skipping():
            case = self._build()
            return probed(probe, lambda: case.call, hooks=[self.suite.capture_kernel_sources])

    def digest(self) -> str:
        with _skipping():
            return digest_of(self._build().call_outputs())

    def check(self, right_digest: str | None) -> Measurement:
        """Makes as many calls as a round times. Other processes may be using the device."""
        with _skipping(), self._checking(right_digest, has_all_memory=False) as (case, facts):
            self._repeat(case)
        return facts

    def measure(
        self, *, checks: bool, times: bool = True, captures: bool = False, right_digest: str | None = None
    ) -> Measurement:
        """A trace times a case apart from this: a profiler slows the host's launches, and would record the oracle."""
        device = open_device()
        with _skipping(), self._checking(right_digest) if checks else self._unchecked() as (case, facts):
            if times:
                conditions = device.stored_conditions() if checks else None
                (timed,) = device.time_each([case.call], self.suite.samples_per_round)
                code = self._captured(case) if captures and not checks else Measurement()
                facts = overlaid(facts, Measurement(conditions=conditions), code, timed)
            elif checks:
                self._repeat(case)
            metrics = {**facts.metrics, **_read_metrics(case, noisy=True)}
        return replace(facts, calls_per_sample=1, metrics=metrics)

    def record(
        self, recording: Recording, key: Hashable, *, brief: bool, held: bool, copies: int, captures: bool
    ) -> None:
        samples = self.suite.samples_per_round
        with _skipping():
            cases = [(self._build_apart if seed else self._build)(seed) for seed in range(copies)]
            # The list keeps each copy's output, so that the next is written elsewhere.
            call = cases[0].call if copies == 1 else lambda: [one.call() for one in cases]
            recording.add(key, call, None if brief and samples == DEFAULT_SAMPLES else samples, held=held)
            if captures:
                recording.captures[key] = self._captured(cases[0])

    def _captured(self, case: Case) -> Measurement:
        """A peer's code is not kept."""
        return Measurement() if self.peer else captured(case.call, self.suite.capture_kernel_sources)

    @contextlib.contextmanager
    def _unchecked(self) -> Iterator[tuple[Case, Measurement]]:
        yield self._build(), Measurement()

    @contextlib.contextmanager
    def _checking(self, right_digest: str | None, *, has_all_memory: bool = True) -> Iterator[tuple[Case, Measurement]]:
        """Checks the output before and after the block."""
        check = OutputCheck(case := self._build(), right_digest)
        if right_digest not in (None, check.facts.digest):
            # The oracle must see a case that was never called.
            del case, check
            check = OutputCheck(case := self._build())
        facts = replace(
            self._captured(case),
            check=check.facts,
            bytes_moved=case.bytes_moved and float(case.bytes_moved),
            flops=case.flops and float(case.flops),
            metrics=_read_metrics(case, noisy=False),
        )
        yield case, facts
        check.finish(self._build_apart, has_all_memory=has_all_memory)

    def _repeat(self, case: Case) -> None:
        for _ in range(WARMUP_CALLS + self.suite.samples_per_round):
            case.call()

    def _build(self, seed: int = 0) -> Case:
        """Both sides of a comparison get the same inputs."""
        import numpy as np
        import torch

        # `torch.manual_seed` takes longer than most cases do, since it notes a stack trace for each absent device.
        seeders: list[Any] = [random.seed, np.random.seed, torch.default_generator.manual_seed]
        for kind in {"cuda", self.suite.device} - {"cpu"}:
            seeders.append(getattr(torch, kind).manual_seed_all)
        for seed_with in seeders:
            seed_with(seed)
        case = self.suite.case(**self.suite.named(self.values))
        return case if self.peer is None else _of_peer(case, self.peer)

    def _build_apart(self, seed: int) -> Case:
        """On a copy of the suite, since `case` may keep its tensors in attributes."""
        return replace(self, suite=copy.copy(self.suite))._build(seed)


def _of_peer(case: Case, name: str) -> Case:
    """The oracle runs after the peer's setup, and would agree with an easier problem that the setup has left."""
    state = State(case)
    theirs, tensors = case.of_peer(name), tensors_of(case)
    for path in state.inputs:
        if path not in tensors or not same_bits(tensors[path], state.initial[path]):
            raise ValueError(f"its setup changed the input {name_in_suite(path)}; let it change a copy")
    return theirs


@contextlib.contextmanager
def _skipping() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise SkipNotImplemented(str(error)) from error


def _read_metrics(case: Case, *, noisy: bool) -> dict[str, float]:
    probes = {
        metric.column: getattr(open_device(), metric.name, None) for metric in METRICS if metric.is_noisy == noisy
    }
    return {column: value for column, probe in probes.items() if probe and (value := probe(case.call)) is not None}
