"""This repository's workflows and those that `init` writes, on runners that are wiped after each job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import perf_history
from perf_history.project.workspace import Workspace
from perf_history.store.folder import Store
from perf_history.workflows.init import start_project
from perf_history.workflows.sync import sync_store
from tests.support import toy
from tests.support.actions import run_job
from tests.support.sharing import BRANCH, add_run, bare_repository, files_on, git

ROOT = Path(__file__).parents[2]
READY = {"PERF_HISTORY_READY": "1", "PYTHON": sys.executable}


@pytest.fixture
def origin(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(repository.root)
    shutil.copytree(ROOT / "ci", repository.root / "ci")
    toy.start(repository, toy.config(rounds=1))
    start_project(None, None)
    repository.commit("Set up", {"benchmarks/example_kernels.py": None})
    repository.git("remote", "add", "origin", str(bare_repository(tmp_path / "origin.git")))
    repository.git("push", "origin", "main")
    return tmp_path / "origin.git"


def commits_on(origin, folder):
    git(origin, "clone", "--branch", BRANCH, origin, folder)
    return list(perf_history.load(folder).query("""params == '{"op": "add", "size": 1}'""")["commit"])


@pytest.mark.parametrize("workflow", [ROOT / ".github/workflows/history.yml", ".github/workflows/perf-history.yml"])
@pytest.mark.level(2)
def test_a_wiped_runner_goes_on_where_the_last_one_stopped(repository, origin, tmp_path, workflow):
    repository.perf_history("run", "main~1")
    sync_store(Workspace.open(None, None), "origin", BRANCH)
    first = repository.git("rev-parse", "main~1")
    repository.commit("Break mul", toy.library(mul=None))
    repository.git("push", "origin", "main")
    job = {"origin": origin, "scratch": tmp_path, "expressions": {"vars.PERF_STORE": "../store"}, **READY}
    before = files_on(origin)

    _, failures = run_job(repository.root / workflow, "measure", **job)
    assert ([code for code, _ in failures], files_on(origin)) == ([3], before), failures
    assert run_job(repository.root / workflow, "keep", **job)[1] == []

    commits = commits_on(origin, tmp_path / "kept")
    assert set(commits) == set(repository.git("rev-list", "main").split())
    assert commits.count(first) == 1


def test_the_nightly_script_pushes_what_it_has_even_when_the_run_breaks_off(repository, origin):
    add_run(Store(repository.store), 0)
    variables = {**os.environ, **READY, "PERF_HISTORY_REMOTE": "origin"}
    done = subprocess.run(["bash", "ci/nightly.sh", "absent"], env=variables, capture_output=True, text=True)
    assert (done.returncode, len(files_on(origin))) == (2, 2), done.stderr


def test_the_written_gate_fails_a_slower_pull_request_and_reads_its_text_as_text(repository, origin, tmp_path):
    repository.git("switch", "-c", "change")
    repository.commit("Slow down", toy.library(add=130, mul=130))
    repository.git("push", "origin", "change")
    text = {"github.event.pull_request.body": f"$(touch {tmp_path}/ran)\nPerf-Accept: op=add -- wanted"}

    workflow = repository.root / ".github/workflows/perf-gate.yml"
    summary, failures = run_job(workflow, "gate", origin, tmp_path, "change", text, GITHUB_BASE_REF="main")

    assert [code for code, _ in failures] == [1]
    assert "Failed: 2 slower" in summary
    assert not (tmp_path / "ran").exists()
