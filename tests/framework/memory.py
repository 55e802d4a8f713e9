"""Records each operator test's peak memory on a card, and tells the tests that can share a card from the others."""

import json
import math

import pytest

from perf_history.system.atomic import write_text
from tests.framework.cards import visible_cards
from tests.framework.devices import card_kind, torch_sees
from tests.framework.selection import deselect

# The harness's own tests time the card, so they are never recorded and never share it.
OPERATOR_TESTS = "tests/ops/"
RECORD = OPERATOR_TESTS + "device_memory.json"
# Eight workers then hold 16 GiB at most, besides their contexts.
SMALL_MIB = 2048


def pytest_addoption(parser):
    parser.addoption("--refresh-mem", action="store_true", help=f"record each test's peak device memory in {RECORD}")
    parser.addoption(
        "--memory",
        choices=("small", "large"),
        help=f"large: tests that need over {SMALL_MIB} MiB of a card, or an unknown amount; small: the rest",
    )


def pytest_configure(config):
    if config.option.memory or config.option.refresh_mem:
        _read_record(config)
    if config.option.refresh_mem:
        config.pluginmanager.register(Recorder(config))


def pytest_collection_modifyitems(config, items):
    if config.option.memory:
        peaks, present = _read_record(config), {card.kind for card in visible_cards()}

        def size(item):
            return "large" if card_kind(item) in present and peaks.get(item.nodeid, math.inf) > SMALL_MIB else "small"

        deselect(config, items, lambda item: size(item) != config.option.memory)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    try:
        return (yield)
    finally:
        # Or a worker would keep what its largest test took.
        if runtime := _runtime(item):
            runtime.empty_cache()


class Recorder:
    def __init__(self, config):
        self._config = config
        self._peaks = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if runtime := _runtime(item):
            runtime.reset_peak_memory_stats()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if report.when == "call" and report.passed and item.nodeid.startswith(OPERATOR_TESTS) and _runtime(item):
            # On the report, which travels from a worker to the one process that writes the file.
            report.peak_mib = math.ceil(_runtime(item).max_memory_allocated() / 2**20)
        return report

    def pytest_runtest_logreport(self, report):
        if hasattr(report, "peak_mib"):
            self._peaks[report.nodeid] = report.peak_mib

    def pytest_sessionfinish(self):
        if self._peaks and not hasattr(self._config, "workerinput"):
            text = json.dumps({**_read_record(self._config), **self._peaks}, indent=0, sort_keys=True)
            write_text(self._config.rootpath / RECORD, text + "\n")

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.line(f"--refresh-mem: {len(self._peaks)} tests passed on a card, and are recorded in {RECORD}")


def _runtime(item):
    """`torch.cuda` or `torch.npu`, for a test that runs there."""
    kind = card_kind(item)
    if not (kind and torch_sees(kind)):
        return None
    import torch

    return getattr(torch, kind)


def _read_record(config):
    path = config.rootpath / RECORD
    try:
        peaks = json.loads(path.read_bytes()) if path.exists() else {}
        if not isinstance(peaks, dict) or not all(isinstance(peak, int) for peak in peaks.values()):
            raise ValueError("it does not map test ids to whole MiB")
    except ValueError as error:
        raise pytest.UsageError(f"{path}: {error}. Restore it, or delete it and run --refresh-mem.") from None
    return peaks
