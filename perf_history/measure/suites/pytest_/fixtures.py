"""Stands in for the fixtures of TileKernels-style plugins, of pytest-benchmark and of pytest-codspeed."""

import functools
import json
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from perf_history.measure.devices.base import Call
from perf_history.measure.probes.calls import Probe, probed
from perf_history.measure.suites.pytest_.microseconds import Microseconds
from perf_history.measure.suites.pytest_.timing import time_after_setup, time_call
from perf_history.model.case import CaseId, encode_params, plugin_case, pytest_params
from perf_history.model.measurement import Measurement

# The test did not get the time from us.
_OWN_METHOD = "recorded"


class Recorder:
    """What one run of one test has timed and recorded."""

    def __init__(
        self,
        node_id: str,
        params: Mapping[str, Any],
        case_id: str,
        captures: Callable[[], bool] = bool,
        probe: Probe | None = None,
    ) -> None:
        self._captures, self._probe = captures, probe
        self._case, self._params, self._case_id = case_of_test(node_id, params, case_id), params, case_id
        self._timings: list[Measurement] = []
        self._records: list[Measurement] = []
        self.benchmark = BenchmarkFixture(self._case.benchmark, captures, probe)

    def timer(self, fn: Call, *_: Any, **_overrides: Any) -> Microseconds:
        """The overrides are for another timer: its backend and how often it repeats."""
        self._timings.append(timed := time_call(fn, self._captures, self._probe))
        time_us = Microseconds((timed.value or 0) * 1e6)
        time_us.timed = timed
        return time_us

    def record(
        self,
        kernel: str,
        operation: str = "",
        params: Mapping[str, Any] | None = None,
        time_us: float | None = None,
        bandwidth_gbs: float | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        if time_us is None:
            raise TypeError("benchmark_record needs `time_us`")
        if isinstance(time_us, Microseconds) and time_us.timed:
            timed = time_us.timed
        else:
            method = self._timings[-1].method if self._timings else _OWN_METHOD
            timed = Measurement.of_round([float(time_us) * 1e-6], method=method)
            if self._probe and len(self._timings) == 1:
                timed = self._timings[0]
        case = plugin_case(kernel, operation, plain_params(params, self._case_id) if params else {})
        # ops-tilelang's plugin finds a line of its baseline by these two.
        given = self._params.get("params")
        added = {
            name: one for name, one in case.decoded_params().items() if isinstance(given, dict) and name not in given
        }
        identity = {"kernel": kernel.strip(), "operation": operation.strip(), "params": {}, "param_id": self._case_id}
        moved = float(bandwidth_gbs or 0) * float(time_us) * 1e3
        self._records.append(
            replace(
                timed,
                **case._asdict(),
                bytes_moved=float(round(moved)) if 0 < moved < math.inf else None,
                jsonl_identity=json.dumps(identity | ({"extra_params": added} if added else {})),
                extras=_json(extras),
            )
        )

    def records(self) -> list[Measurement]:
        """Timings that the test does not name itself go by the test's name."""
        own = [replace(one, extras=_json(self.benchmark.extra_info)) for one in self.benchmark.timings]
        unnamed = [*own, *([] if self._records else self._timings)]
        return [*self._records, *(replace(one, **self._case._asdict()) for one in unnamed)]


class BenchmarkFixture:
    enabled, disabled, group = True, False, None

    def __init__(self, name: str, captures: Callable[[], bool] = bool, probe: Probe | None = None) -> None:
        self._captures, self._probe = captures, probe
        self.fullname, self.name = name, name.rpartition("::")[2]
        self.extra_info: dict[str, Any] = {}
        self.timings: list[Measurement] = []

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(target, *args, **kwargs)
        self._keep(lambda: time_call(call, self._captures, self._probe))
        # The test's assertions then see what a late call gives, and not only the first.
        return call()

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        if setup is None and teardown is None:
            return self(target, *args, **kwargs or {})
        given: Any = None
        result = None

        def call() -> None:
            nonlocal result
            result = target(*given[0], **given[1])

        def prepared() -> Call:
            nonlocal given
            given = (setup and setup()) or (args, kwargs or {})
            return call

        def finish() -> None:
            if teardown:
                teardown(*given[0], **given[1])

        if probe := self._probe:
            self._keep(lambda: probed(probe, prepared, finish))
            return result
        # Without a warm-up, a first call that compiles would be the round's value.
        self._keep(lambda: time_after_setup(prepared, finish, max(warmup_rounds, 1), rounds, self._captures))
        return result

    @property
    def stats(self) -> "_Stats | None":
        return _Stats((self.timings[0].samples or [[]])[0]) if self.timings else None

    def _keep(self, measure: Callable[[], Measurement]) -> None:
        if self.timings:
            raise RuntimeError("a test can use the `benchmark` fixture only once")
        self.timings.append(measure())


class _Stats:
    """Tests read `benchmark.stats["mean"]`, or `benchmark.stats.stats.mean`."""

    def __init__(self, data: list[float]) -> None:
        self.stats, self.data, self.rounds = self, data, len(data)
        self.min, self.max, self.total = min(data), max(data), sum(data)
        self.mean, self.median, self.stddev = statistics.fmean(data), statistics.median(data), statistics.pstdev(data)
        self.q1, _, self.q3 = statistics.quantiles(data, method="inclusive") if len(data) > 1 else data * 3
        self.ops, self.iqr = 1 / self.mean, self.q3 - self.q1

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


def plain_params(params: Mapping[str, Any], case_id: str) -> dict[str, Any]:
    """As an import of pytest-benchmark's JSON gives them."""

    def plain(value: Any) -> Any:
        try:
            text = json.dumps(value, default=lambda thing: f"UNSERIALIZABLE[{thing!r}]")
        except (TypeError, ValueError):  # a key that is no text, or a circle
            return f"UNSERIALIZABLE[{value!r}]"
        return json.loads(text, parse_constant=lambda name: repr(float(name)))

    return pytest_params({str(name): plain(value) for name, value in params.items()}, case_id)


def case_of_test(node_id: str, params: Mapping[str, Any], case_id: str) -> CaseId:
    return CaseId(node_id.partition("[")[0], encode_params(plain_params(params, case_id) if params else {}))


def _json(values: Mapping[str, Any] | None) -> str | None:
    if not values:
        return None
    return json.dumps(json.loads(json.dumps(dict(values), default=str, skipkeys=True), parse_constant=str))
