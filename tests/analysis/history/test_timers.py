"""A history goes on from the sum of a call's kernels to its span."""

import pytest

from perf_history.fleet import planner
from perf_history.fleet.jobs import SuiteListing
from perf_history.measure.devices.cuda.device import CudaDevice
from perf_history.measure.suites.catalog import Benchmark, Catalog, CatalogCase
from perf_history.model.case import CaseId
from perf_history.system.commits import Commit
from tests.support.history import BENCHMARK, START, noisy

SUM = {"method": "device:cuda-profiler/cold-l2/1"}


def span(kernels):
    return {"method": CudaDevice.method, "kernel_count": kernels}


def alerts_of(history):
    return [(alert["direction"], alert["cause"]) for alert in history.api.alerts().to_dict()["alerts"]]


@pytest.mark.parametrize(
    ("kernels", "level", "verdict", "cause"),
    [
        (1, 1.3, "slower", "unknown"),
        (1, 1, "same", None),
        (2, 1.3, "undecided", "method"),
        (2, 1, "undecided", "method"),
    ],
)
def test_only_a_call_of_one_kernel_is_judged_across_the_timers(history, kernels, level, verdict, cause):
    history.add(noisy([1] * 10, 0.002), **SUM).add(noisy([level] * 10, 0.002), first=10, **span(kernels))
    (case,) = history.api.compare(history.commit(9), history.commit(10)).to_dict()["cases"]
    assert (case["verdict"], case["cause"]) == (verdict, cause)
    assert alerts_of(history) == ([("slower", cause)] if level > 1 else [])


@pytest.mark.parametrize("kernels", [1, 2])
@pytest.mark.parametrize(("level", "causes"), [(1.2, {"method"}), (1.6, {"method", "unknown"})])
def test_a_commit_under_both_timers_splits_a_step_between_the_method_and_the_code(history, kernels, level, causes):
    history.add(noisy([1] * 10, 0.002), **SUM).add(noisy([1.2] + [level] * 10, 0.002), first=9, **span(kernels))
    assert {cause for _, cause in alerts_of(history)} == causes


@pytest.mark.parametrize(("timer", "is_due"), [(SUM, True), (span(1), False), ({"method": "wall-clock/1"}, False)])
def test_run_measures_the_last_commit_again_if_the_sum_timed_it(history, timer, is_due):
    history.add([1e-3], **timer)
    case, benchmark = CaseId(BENCHMARK, "{}"), Benchmark((), {"version": "1"}, is_kernel=True, rounds=None)
    listing = SuiteListing("H100", Catalog(cases={case: CatalogCase(case, benchmark, 0, None)}), "{}")
    done = planner.RunPlanner(history.project.store.read(planner.COLUMNS), "H100", "host")
    assert done.outdated(Commit(history.commit(0), START, ""), listing) == [case] * is_due
