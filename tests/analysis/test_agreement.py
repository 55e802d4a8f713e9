"""The gate, `compare` and `alerts` give one answer to each question."""

import itertools
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from perf_history import Project
from perf_history.analysis.verdicts import sequential
from perf_history.analysis.verdicts.cases import metric_pairs, verdict_with_ratio
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement, combined
from tests.support.history import BENCHMARK, MadeUpHistory
from tests.support.places import ROOT

CASE = CaseId(BENCHMARK, "{}")
GATE = "engram.EngramGateFwd.track_latency"
LENGTH = 6
SETUPS = {
    "method": ("events", "profiler"),
    "benchmark_version": ("1", "2"),
    "toolchain": (json.dumps({"driver": "1"}), json.dumps({"driver": "2"})),
    "kernel_hash": ("a", "b"),
    "host": ("rack-1", "rack-2"),
}


class ExactRounds:
    """A gate's rounds, without noise."""

    def __init__(self, sides, rules):
        self.sides, self.rules, self.rounds = sides, rules, 0

    def measure_block(self, cases):
        self.rounds += 2
        return 0.0

    def measurements(self):
        return [combined([side] * self.rounds) for side in self.sides]

    def pairs(self, case):
        return metric_pairs(case, *self.measurements(), self.rules)

    def verdict(self):
        changes = sequential.settle(self, [CASE])[CASE]
        return verdict_with_ratio(CASE, *self.measurements(), changes, self.rules, ())


def answers(values, unit, settings, changed=()):
    """The verdicts of the gate and of `compare`, and the alerts, for one step between two levels."""
    setups = [{name: texts[side if name in changed else 0] for name, texts in SETUPS.items()} for side in (0, 1)]
    with tempfile.TemporaryDirectory() as folder:
        history = MadeUpHistory(Path(folder), settings=settings)
        for side, (value, setup) in enumerate(zip(values, setups, strict=True)):
            history.add([[value] * 3] * LENGTH, first=side * LENGTH, unit=unit, **setup)
        (compared,) = history.api.compare(history.commit(LENGTH - 1), history.commit(LENGTH)).cases
        sides = [Measurement.of_round([value], unit=unit, **setup) for value, setup in zip(values, setups, strict=True)]
        return ExactRounds(sides, history.project.settings.limits).verdict(), compared, history.alerts()


@settings(max_examples=30)
@given(
    before=st.sampled_from([2e-6, 1e-3, 100.0]),
    per_mille=st.integers(880, 1120) | st.sampled_from([500, 950, 951, 953, 1050, 1051, 3000]),
    kind=st.sampled_from([("seconds", 1), ("GB/s", 1), ("bytes", 1), ("score", -1)]),
    threshold=st.sampled_from([0.02, 0.05, 0.1]),
    min_delta_us=st.sampled_from([0, 0.15, 70]),
)
@example(before=100.0, per_mille=951, kind=("GB/s", 1), threshold=0.05, min_delta_us=0)
@example(before=100.0, per_mille=1050, kind=("seconds", 1), threshold=0.05, min_delta_us=0)
@example(before=100.0, per_mille=1060, kind=("score", -1), threshold=0.05, min_delta_us=0)
def test_on_whether_a_change_counts_and_on_its_size(before, per_mille, kind, threshold, min_delta_us):
    unit, sign = kind
    values = sign * before, sign * before * per_mille / 1000
    gated, compared, alerts = answers(values, unit, {"threshold": threshold, "min_delta_us": min_delta_us})
    assert [gated.verdict, compared.verdict] == [alerts[0].direction if alerts else "same"] * 2
    ratios = [gated.change.ratio, compared.change.ratio, *(case.ratio for alert in alerts for case in alert.cases)]
    assert ratios == pytest.approx([per_mille / 1000] * len(ratios))


@pytest.mark.parametrize(
    "changed", [(), *([name] for name in SETUPS), *itertools.combinations(SETUPS, 2)], ids="+".join
)
def test_on_the_cause(changed):
    gated, compared, (alert,) = answers((1e-3, 2e-3), "seconds", {}, changed)
    assert gated.cause == compared.cause == alert.cause
    assert (alert.cause == "unknown") == (not changed)


def test_on_host_names_that_are_new_for_every_run(history):
    history.add([1e-3] * 10 + [2e-3] * 10, host=[f"runner-{number}" for number in range(20)])
    (compared,) = history.api.compare(history.commit(9), history.commit(10)).cases
    assert compared.cause == history.alerts()[0].cause == "unknown"


def test_the_history_and_compare_have_the_same_values_on_the_example():
    project = Project(ROOT / "examples/h100/asv.conf.json")
    points = project.history().dropna(subset="value").set_index(["commit", "benchmark", "params"])["value"]
    base, head = points.xs(GATE, level="benchmark").index.unique("commit")[[0, -1]]
    cases = [case for case in project.compare(base, head).cases if case.change]
    assert len(cases) > 80
    for case in cases:
        assert (case.base_value, case.head_value) == (points[base, *case.case], points[head, *case.case])
        assert case.change.ratio == case.head_value / case.base_value


def test_on_the_cause_where_only_a_commits_first_run_had_the_old_kernel(history):
    history.add([1e-3] * 8, kernel_hash="a")
    for _ in range(2):
        history.add([2e-3], first=7, kernel_hash="b")
    (compared,) = history.api.compare(history.commit(6), history.commit(7)).cases
    assert compared.cause == history.alerts()[0].cause == "kernel"
