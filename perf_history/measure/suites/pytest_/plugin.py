"""The pytest plugin that serves our fixtures, and notes how each collection and each test ended."""

from collections.abc import Callable
from typing import Any

import pytest

from perf_history.measure.suites.discovery import describe_error
from perf_history.measure.suites.pytest_.fixtures import BenchmarkFixture, Recorder
from perf_history.measure.suites.pytest_.source import RECORD
from perf_history.model.measurement import Status

TIMER = "benchmark_timer"
FIXTURES = ("benchmark", "codspeed_benchmark", TIMER, RECORD)


class Plugin:
    recorder: Recorder  # of the test that is running

    def __init__(self) -> None:
        self.uncollected: dict[str, str] = {}  # why, by node id
        self.ending: tuple[Status, str | None] = ("ok", None)
        self._error: BaseException | None = None
        # A project may give its fixtures a scope that outlasts a test, so these look the recorder up on each call.
        self._served: dict[str, Callable[..., Any]] = {
            TIMER: lambda *args, **kwargs: self.recorder.timer(*args, **kwargs),
            RECORD: lambda *args, **kwargs: self.recorder.record(*args, **kwargs),
        }

    # A conftest can wrap these two, as it could wrap those of their own plugins.

    @pytest.fixture
    def benchmark(self) -> BenchmarkFixture:
        return self.recorder.benchmark

    @pytest.fixture
    def codspeed_benchmark(self) -> BenchmarkFixture:
        return self.recorder.benchmark

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> object:
        """The project defines these itself, and its definitions would win over a plugin's."""
        if served := self._served.get(fixturedef.argname):
            fixturedef.cached_result = served, fixturedef.cache_key(request), None
        return served

    def pytest_configure(self, config: pytest.Config) -> None:
        for name in ("benchmark", "codspeed_benchmark"):
            config.addinivalue_line("markers", f"{name}: a benchmark")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            lines = report.longreprtext.strip().splitlines() or [""]
            errors = [line.removeprefix("E").strip() for line in lines if line.startswith("E ")]
            self.uncollected[report.nodeid] = (errors or lines)[-1]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self._error = call.excinfo.value if call.excinfo else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """The first phase that does not pass says how the test ended."""
        error = self._error
        if report.passed or self.ending[0] != "ok":
            return
        if report.skipped:
            self.ending = "skipped", getattr(error, "msg", None) or "it is expected to fail"
        else:
            is_wrong = report.when == "call" and isinstance(error, AssertionError | pytest.fail.Exception)
            self.ending = "wrong" if is_wrong else "failed", describe_error(error) if error else report.longreprtext
