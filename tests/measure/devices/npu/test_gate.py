"""What a gate asks of an Ascend host. Each of the double's traces lacks one to four records at its head."""

import math
import re

import pytest

from asv_bench import engram, mhc, rwkv6, rwkv_sparsity
from perf_history import KernelSuite
from perf_history.measure.devices.stand_in import THROWAWAY_MARK
from tests.framework.levels import grid
from tests.support import kernel_toy
from tests.support.places import ROOT

# The cases of this repository that have an Ascend kernel.
WHOLE_GRID = sum(
    math.prod(map(len, suite.axes.values()))
    for module in (engram, mhc, rwkv6, rwkv_sparsity)
    for suite in vars(module).values()
    if isinstance(suite, type) and issubclass(suite, KernelSuite) and suite is not rwkv6.Rwkv6WkvBwd and suite.axes
)
# The double cannot run those kernels, so each case here is a small one. The first is the slower on the head.
SUITE = """
    import torch
    import toy
    from perf_history import Case, KernelSuite

    class Scale(KernelSuite):
        axes = {{"rows": tuple(range(256, 256 + {cases}))}}
        samples_per_round = 3

        def case(self, rows):
            def oracle():
                with open({calls!r}, "a") as calls:
                    calls.write("oracle\\n")
                return x.cpu().double() * 2

            x = torch.randn(rows, 64, device=self.device)
            return Case(call=lambda: toy.scale(x), expected=oracle, bytes_moved=2 * x.nbytes)
"""
ROUNDS = 8
# One more export is for the memory's ceilings.
# npu-smi also finds, names and claims the card, and describes it at the end.
EXPORTS, MOST_NPU_SMI_CALLS = ROUNDS + 1, ROUNDS + 6


@grid("cases", core=[3], full=[WHOLE_GRID])
def test_only_the_oracles_grow_with_the_cases(repository, host, tmp_path, torch_preloaded, cases):
    kernel_toy.start(repository, SUITE.format(cases=cases, calls=str(host.root / "calls")), body="return x * 2")
    repository.write(kernel_toy.library("return (x * 2).clone() if len(x) == 256 else x * 2"))
    (tmp_path / THROWAWAY_MARK).touch()

    judged = repository.json("gate", "main", "--device", "npu", "--budget", "0", exit_code=1)["cases"]

    assert sorted(case["verdict"] for case in judged) == ["same"] * (cases - 1) + ["slower"]
    assert max(case["ratio"] for case in judged) == pytest.approx(1.96, abs=0.01)
    assert (host.calls["msprof"], host.calls["oracle"]) == (EXPORTS, cases)
    assert host.calls["npu-smi"] <= MOST_NPU_SMI_CALLS


def test_the_runners_page_adds_these_up_to_less_than_15_minutes():
    page = (ROOT / "docs/guides/ascend-runner.md").read_text()
    rows = [tuple(map(float, row)) for row in re.findall(r"\| (\d+) \| ([\d.]+) \| (\d+) \|", page)]
    # This repository's suites declare FLOPs, so the matrix ceiling takes an export too.
    assert [count for count, _, _ in rows[:3]] == [EXPORTS + 1, MOST_NPU_SMI_CALLS, WHOLE_GRID]
    assert [round(count * each) for count, each, _ in rows] == [seconds for _, _, seconds in rows]
    assert (total := sum(seconds for _, _, seconds in rows)) < 15 * 60
    assert f"| **{total:.0f}** |" in page
