"""This repository's own suites, settings and operators, measured by the harness that it also tracks."""

import shutil
from pathlib import Path

from tests.support import headers, toy

ROOT = Path(__file__).parents[1]


def test_the_engram_kernels_are_checked_and_measured(repository):
    for name in ("perf_history", "ops", "kernels", "asv_bench"):
        shutil.copytree(ROOT / name, repository.root / name)
    for name in ("asv.conf.json", ".gitignore"):
        shutil.copy(ROOT / name, repository.root)
    repository.commit("Everything")
    selection = "engram and hidden=2048 and not num_tokens=512"
    own_harness = {"PYTHONPATH": str(repository.root), **headers.variables()}
    repository.perf_history("run", "--device", "cpu", "--rounds", "1", "-K", selection, env=own_harness)
    rows = toy.stored(repository)
    assert (len(rows), rows["benchmark"].nunique(), rows["kernel_hash"].nunique()) == (5, 4, 5)
    assert (rows["bandwidth_gbs"] > 0).all()
