"""`explain` on the double, whose scalar pipe has the launch and whose MTE2 pipe has the rest of a kernel's time."""

import json
from pathlib import Path

import pytest

from perf_history.measure.devices.stand_in import THROWAWAY_MARK
from tests.support import kernel_toy


@pytest.mark.level(2)
def test_the_pipes_and_the_timelines_of_both_sides(repository, tmp_path, torch_preloaded):
    kernel_toy.start(repository, body="return x * 2")
    repository.write(kernel_toy.library("return (x.expand(16, -1, -1) * 2)[0]"))
    (tmp_path / THROWAWAY_MARK).touch()

    (case,) = repository.json("explain", "main", "-K", "hidden=256", "--device", "npu", exit_code=1)["cases"]

    details = case["details"]
    counters = {one["name"]: (one["base"], one["head"]) for one in details["counters"] if one["kernel"] == "aclnn_mul"}
    assert set(counters) == {"aiv_vec_ratio", "aiv_scalar_ratio", "aiv_mte2_ratio"}
    # The launch takes 1 us of what was timed.
    assert counters["aiv_scalar_ratio"] == pytest.approx(
        [1e-6 / case[f"{s}_value"] for s in ("base", "head")], abs=0.01
    )
    for path in details["timelines"].values():
        assert [one["name"] for one in json.loads(Path(path).read_text())].count("aclnn_mul") == 3
    assert details["unavailable"] == {"instructions": "perf-history has no disassembler for Ascend"}
