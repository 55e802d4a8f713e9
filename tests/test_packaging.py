"""The distribution, installed as users install it. Needs a package index."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pip
import pytest

from tests.support import toy
from tests.support.repository import ScratchRepository

ROOT = Path(__file__).parents[1]
SHIPPED = ("pyproject.toml", "README.md", ".gitignore", "perf_history", "ops", "kernels", "ci")
FOREIGN_PROJECT = {
    "asv.conf.json": {
        "version": 1,
        "repo": ".",
        "environment_type": "virtualenv",
        "build_command": ["python -m pip wheel -w {build_cache_dir} {build_dir}"],
    },
    "pyproject.toml": '[project]\nname = "toy"\nversion = "1"\n[tool.setuptools]\npackage-dir = {"renamed" = "toy"}',
}
FOREIGN_SUITE = (
    "import renamed\ndef time_latency(): renamed.latency('add', 1)\ndef track_cost(): return renamed.COSTS['add']"
)

pytestmark = pytest.mark.skipif(os.environ.get("PERF_HISTORY_READY") == "1", reason="nothing may be installed here")


def run(*command, cwd=None):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # Also for the pips that a build starts. Little of what they install is ever imported.
    clean["PIP_COMPILE"] = "0"
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_work_without_torch_on_a_foreign_project(repository, tmp_path):
    source = ScratchRepository(tmp_path / "source")
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source.root / name)
    source.commit("Release")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source.root)
    (wheel,) = tmp_path.glob("*.whl")
    packages = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert packages == {"perf_history", "tile_ops", "tile_ops_kernels"}

    venv.create(tmp_path / "clean", symlinks=True)
    # With its bytecode. ensurepip would take seconds to compile it.
    shutil.copytree(Path(pip.__file__).parent, next(tmp_path.glob("clean/lib/*/site-packages")) / "pip")
    pip_in_it, command = [tmp_path / "clean/bin/python", "-m", "pip"], tmp_path / "clean/bin/perf-history"
    commits = [toy.start(repository, FOREIGN_PROJECT, FOREIGN_SUITE)]
    # The second finds the dependencies there, which are most of the work.
    for requirement in (wheel, f"git+file://{source.root}"):
        run(*pip_in_it, "install", requirement)
        assert "torch" not in run(*pip_in_it, "freeze")
        run(command, "run", "HEAD", "--threshold", "1000%", cwd=repository.root)
        page = Path(run(command, "report", "--out", tmp_path / "site", cwd=repository.root).splitlines()[-1])
        assert commits[-1] in page.read_text()
        run(*pip_in_it, "uninstall", "--yes", "perf-history")
        commits.append(repository.commit("Next", toy.library(add=101)))
    costs = toy.stored(repository).query("benchmark == 'ops.track_cost'")
    assert dict(zip(costs["commit"], costs["value"], strict=True)) == {commits[0]: 100, commits[1]: 101}


@pytest.mark.level(2)
def test_the_scripts_environment_builds_on_the_hosts_and_survives_a_checkout(tmp_path):
    """This Python is a virtual environment that has every dependency."""
    source = ScratchRepository(tmp_path / "source")
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source.root / name)
    source.commit("Release")
    commands = 'source ci/environment.sh; use_environment ""; cd /; "${python%/*}/asv" --version; "$python" -c "$0"'
    variables = ["env", f"PYTHON={sys.executable}", f"RUNNER_TOOL_CACHE={tmp_path / 'tools'}"]
    call = [*variables, "bash", "-euc", f"exec 2>&1; {commands}", "import tile_ops_kernels as k; print(k.__file__)"]

    first = run(*call, cwd=source.root).splitlines()
    source.git("clean", "-ffdx")

    assert [line.split()[0] for line in first[:3]] == ["Creating", "Installing", "asv"]
    assert first[3:] == [str(source.root / "kernels/tile_ops_kernels/__init__.py")]
    assert run(*call, cwd=source.root).splitlines() == first[2:]
