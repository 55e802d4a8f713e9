"""The base class of kernel suites. They are ordinary asv suites."""

import contextlib
import copy
import hashlib
import json
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from asv_runner.benchmarks.mark import SkipNotImplemented

from perf_history.measure.devices import open_device
from perf_history.measure.devices.stand_in import refuse_stand_in
from perf_history.measure.plausibility import implausibility
from perf_history.measure.suites.case import Case
from perf_history.measure.suites.checking import OutputCheck
from perf_history.measure.suites.version import suite_version
from perf_history.model.measurement import Measurement
from perf_history.model.metrics import METRICS


class KernelSuite(ABC):
    """Declare `axes` and `case`; the harness checks the output, times the call and derives the rates."""

    axes: ClassVar[Mapping[str, Sequence[Any]]] = {}
    # Other values for some axes on a kind of device, such as a smaller grid under "cpu".
    device_axes: ClassVar[Mapping[str, Mapping[str, Sequence[Any]]]] = {}
    # The kinds of device that the operator runs on; None for all.
    devices: ClassVar[Sequence[str] | None] = None
    # The name in TileKernels-style JSONL: "kernel", "operation", and under "params" the fixed parameters.
    jsonl: ClassVar[Mapping[str, Any] | None] = None
    samples_per_round: ClassVar[int] = 20
    # Long, because the first call compiles.
    timeout: ClassVar[float] = 300
    unit = "seconds"

    @abstractmethod
    def case(self, *args: Any, **params: Any) -> Case:
        """Allocates the inputs on `self.device`. Takes one keyword argument per axis."""

    def skip_reason(self, **params: Any) -> str | None:
        """Why a case does not apply here, if it does not. Must not use the device."""
        if self.devices is not None and self.device not in self.devices:
            return f"runs on {', '.join(self.devices)} only"
        return None

    def capture_kernel_sources(self) -> contextlib.AbstractContextManager[list[str]]:
        """Override to collect the generated source of the kernels launched inside the `with` block."""
        return contextlib.nullcontext([])

    @property
    def device(self) -> str:
        return open_device().kind

    # What asv reads.

    @property
    def param_names(self) -> list[str]:
        return list(self.axes)

    @property
    def params(self) -> list[list[Any]]:
        replaced = self.device_axes.get(self.device, {})
        if unknown := sorted(replaced.keys() - self.axes.keys()):
            raise ValueError(f"device_axes names {unknown[0]!r}, which is not among the axes")
        return [list(replaced.get(name, values)) for name, values in self.axes.items()]

    @property
    def version(self) -> str:
        suite: type = type(self)
        return suite_version(suite)

    def track_latency(self, *values: Any) -> dict[str, Any]:
        # Plain asv would keep the value, and the store would take it in.
        refuse_stand_in(open_device())
        if reason := self.skip_reason(**self.named(values)):
            raise SkipNotImplemented(reason)
        (samples,) = self.measure(values, is_first_round=True).samples or [[]]
        if fault := implausibility(samples, self.unit):
            raise ValueError(fault)
        return {"samples": samples, "number": 1}

    # asv reads this from the function, not the class.
    track_latency.rounds = 2  # type: ignore[attr-defined]

    # What the harness calls.

    def named(self, values: Sequence[Any]) -> dict[str, Any]:
        """The axes' values by name. asv puts the result of a `setup_cache` before them."""
        return dict(zip(self.axes, values[len(values) - len(self.axes) :], strict=True))

    def compile(self, values: Sequence[Any]) -> None:
        with self._fresh_case(values) as case:
            case.call()
        del case
        open_device().release_memory()

    def measure(self, values: Sequence[Any], *, is_first_round: bool) -> Measurement:
        device = open_device()
        with self._fresh_case(values) as case:
            check = OutputCheck(case) if is_first_round else None
            facts = {"check": check.facts, **self._examine(case)} if check else {}
            metrics = _read_metrics(case, noisy=False) if is_first_round else {}
            measurement = Measurement.of_round(
                device.time_calls(case.call, self.samples_per_round),
                calls_per_sample=1,
                method=device.method,
                # At once: a card cools quickly.
                disturbance=device.throttling(),
                metrics=metrics | _read_metrics(case, noisy=True),
                **facts,
            )
            if check:
                # On a copy, since `case` may keep its tensors in attributes.
                check.finish(lambda seed: copy.copy(self)._seeded_case(values, seed))
            return measurement

    def _examine(self, case: Case) -> dict[str, Any]:
        with self.capture_kernel_sources() as sources:
            case.call()
        source = "\n".join(dict.fromkeys(sources)) or None
        return {
            "bytes_moved": case.bytes_moved and float(case.bytes_moved),
            "flops": case.flops and float(case.flops),
            "kernel_source": source,
            "kernel_hash": source and hashlib.sha256(source.encode()).hexdigest()[:16],
            "conditions": json.dumps(open_device().conditions(), sort_keys=True),
        }

    @contextlib.contextmanager
    def _fresh_case(self, values: Sequence[Any]) -> Iterator[Case]:
        try:
            # Both sides of a comparison get the same inputs.
            yield self._seeded_case(values, seed=0)
        except NotImplementedError as error:
            raise SkipNotImplemented(str(error)) from error

    def _seeded_case(self, values: Sequence[Any], seed: int) -> Case:
        import numpy as np
        import torch

        for seed_with in random.seed, np.random.seed, torch.manual_seed:
            seed_with(seed)
        return self.case(**self.named(values))


def _read_metrics(case: Case, *, noisy: bool) -> dict[str, float]:
    probes = {
        metric.column: getattr(open_device(), metric.name, None) for metric in METRICS if metric.is_noisy == noisy
    }
    return {column: value for column, probe in probes.items() if probe and (value := probe(case.call)) is not None}
