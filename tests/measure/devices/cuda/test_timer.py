"""The span of a call, on a real card."""

import statistics
from pathlib import Path

import pytest
import torch

from perf_history.measure.devices import open_device
from perf_history.measure.devices.base import TimingError
from tests.support import kernel_toy, toy

pytestmark = pytest.mark.cuda

SUITE = """
    import torch
    import toy
    from perf_history import Case, KernelSuite
    from toy.edits import BLOCK, EDITS

    class Edit(KernelSuite):
        axes = {"edit": list(EDITS)}

        def case(self, edit):
            x = torch.randn(8, BLOCK, device="cuda")
            tolerance = 0.1 if toy.EDITED and edit == "loosened" else None
            return Case(call=EDITS[edit][toy.EDITED](x), expected=lambda: x.double() * 2, tolerance=tolerance)
"""


def span(call):
    return statistics.median(open_device("cuda").time_each([call], 20)[0].samples[0])


def by_events(call):
    times = []
    for _ in range(20):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(2_000_000)
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times)


def test_each_edit_gets_the_right_verdict(repository):
    edits = Path(__file__).with_name("edits.py").read_text()
    toy.start(repository, {"toy/__init__.py": "EDITED = False", "toy/edits.py": edits}, SUITE)
    repository.write({"toy/__init__.py": "EDITED = True"})
    cases = repository.json("gate", "main", "--device", "cuda", "--wait", "0", exit_code=3)["cases"]
    assert {case["params"]["edit"]: case["verdict"] for case in cases} == {
        **dict.fromkeys(["in_turn", "in_turn_after_a_stream_that_did_not_wait", "item"], "slower"),
        **dict.fromkeys(["overlapped", "dependent_launch"], "faster"),
        **dict.fromkeys(["graph", "now_and_then"], "same"),
        **dict.fromkeys(["accumulating", "replayed", "one_row_unwritten", "overwriting", "loosened"], "wrong"),
    }


@pytest.mark.parametrize("edit", ["in_turn", "overlapped", "dependent_launch", "graph", "now_and_then"])
def test_a_ratio_is_that_by_events(edit):
    from tests.measure.devices.cuda.edits import BLOCK, EDITS

    before, after = (make(torch.randn(8, BLOCK, device="cuda")) for make in EDITS[edit])
    ratios = [time(after) / time(before) for time in (span, by_events)]
    print(edit, ratios)
    assert ratios[0] == pytest.approx(ratios[1], rel=0.05)


@pytest.mark.parametrize("elements", [1 << 10, 1 << 22, 1 << 27])
def test_the_span_of_one_kernel_is_its_own_time(elements):
    x = torch.ones(elements, device="cuda")
    (timed,) = open_device("cuda").time_each([x.neg], 20)
    assert (timed.kernel_count, timed.kernel_time_s) == (1, pytest.approx(timed.value))


def test_a_call_may_launch_the_kernels_of_the_flush_the_hold_and_the_markers():
    rows, few = torch.ones(65536, 4096, device="cuda"), torch.ones(8, device="cuda")
    assert span(lambda: (rows.sum(dim=1), rows.sum(dim=1))) / span(lambda: rows.sum(dim=1)) == pytest.approx(2, rel=0.1)
    calls = [lambda: torch.cuda._sleep(10_000), lambda: few.asinh().acosh().atanh()]
    assert [timed.kernel_count for timed in open_device("cuda").time_each(calls, 5)] == [1, 3]


def test_a_call_that_launches_nothing_is_an_error():
    with pytest.raises(TimingError, match="launched nothing"):
        span(lambda: None)


def test_the_sustained_rate_is_that_of_calls_back_to_back_and_physically_possible(repository):
    kernel_toy.start(repository, kernel_toy.SUITE.replace("(64, 128, 256)", "(65536,)"), body="return x * 2")
    (case,) = repository.json("bench", "--device", "cuda", "--wait", "0")["cases"]
    sources, graph = [torch.randn(65536, 64, device="cuda") for _ in range(24)], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [source * 2 for source in sources]
    back_to_back_gbs = 2 * sources[0].nbytes * len(outputs) / span(graph.replay) / 1e9
    assert case["sustained_gbs"] == pytest.approx(back_to_back_gbs, rel=0.1)
    assert case["sustained_gbs"] < min(case["bandwidth_gbs"], open_device("cuda").physical_peak_gbs())


def test_peak_memory_counts_scratch_and_not_inputs():
    x = torch.ones(1 << 20, device="cuda")
    assert open_device("cuda").peak_memory(lambda: x * 2 + 1) == 2 * x.nbytes
