"""This repository's workflows and those that `init` writes, on runners that are wiped after each job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas
import pytest
import yaml

import perf_history
from perf_history.project.workspace import Workspace
from perf_history.starter.workflows import OTHER_PROJECT, OWN, workflow_files
from perf_history.store.folder import Store
from perf_history.workflows.init import start_project
from perf_history.workflows.sync import sync_store
from tests.framework import warm
from tests.measure.devices.npu.host import AscendHost
from tests.support import toy
from tests.support.actions import run_job
from tests.support.sharing import BRANCH, add_run, bare_repository, files_on, git

ROOT = Path(__file__).parents[2]
WRITTEN_GATE = ".github/workflows/perf-gate.yml"
READY = {"PERF_HISTORY_READY": "1", "PYTHON": warm.interpreter()}


@pytest.fixture
def origin(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(repository.root)
    shutil.copytree(ROOT / "ci", repository.root / "ci")
    toy.start(repository, toy.config(rounds=1))
    start_project(None, None)
    repository.commit("Set up")
    repository.git("remote", "add", "origin", str(bare_repository(tmp_path / "origin.git")))
    repository.git("push", "origin", "main")
    return tmp_path / "origin.git"


def test_this_repositorys_workflows_are_what_the_templates_give():
    for name, text in workflow_files(OWN, "main").items():
        assert (ROOT / name).read_text() == text, "run `python ci/workflows.py`"


@pytest.mark.parametrize("layout", [OWN, OTHER_PROJECT])
@pytest.mark.parametrize(("variable", "store"), [("", "/runners"), ("/repositorys", "/repositorys")])
def test_a_job_uses_the_store_that_its_runner_names_unless_the_repository_names_one(layout, variable, store):
    variables = {"PERF_STORE": variable, "PERF_HISTORY_STORE": "/runners", "GITHUB_OUTPUT": "/dev/stdout"}
    jobs = [job for text in workflow_files(layout, "main").values() for job in yaml.safe_load(text)["jobs"].values()]
    steps = [step["run"] for job in jobs for step in job["steps"] if step.get("id") == "store"]
    said = [subprocess.check_output(["bash", "-ec", step], env=variables, text=True) for step in steps]
    assert said == [f"path={store}\n"] * 2


def commits_on(origin, folder):
    git(origin, "clone", "--branch", BRANCH, origin, folder)
    return list(perf_history.load(folder).query("""params == '{"op": "add", "size": 1}'""")["commit"])


@pytest.mark.parametrize("workflow", [ROOT / ".github/workflows/history.yml", ".github/workflows/perf-history.yml"])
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

    workflow = repository.root / WRITTEN_GATE
    summary, failures = run_job(workflow, "gate", origin, tmp_path, "change", text, GITHUB_BASE_REF="main", **READY)

    assert [code for code, _ in failures] == [1]
    assert "Failed: 2 slower" in summary
    assert not (tmp_path / "ran").exists()


@pytest.mark.level(2)
def test_an_acceptance_in_a_merge_queue_reaches_the_data_branch(repository, origin, tmp_path):
    base = repository.git("rev-parse", "HEAD")
    repository.git("switch", "-c", "queue")
    repository.commit("Slow down", toy.library(add=130))
    repository.git("push", "origin", "queue")
    event = {"github.event.merge_group.base_sha": base, "needs.approval.outputs.text": "Perf-Accept: op=add -- wanted"}

    for job in ("gate", "keep"):
        assert run_job(repository.root / WRITTEN_GATE, job, origin, tmp_path, "queue", event, **READY)[1] == []

    git(origin, "clone", "--branch", BRANCH, origin, tmp_path / "kept")
    rows = pandas.read_parquet(tmp_path / "kept/runs").dropna(subset="acceptance")
    assert list(rows["reason"]) == ["wanted"] * 2


@pytest.mark.parametrize(("workflow", "job"), [("perf-gate", "gate"), ("perf-history", "measure")])
def test_on_a_card_without_canns_environment_a_written_job_times_the_card_or_fails(origin, tmp_path, workflow, job):
    host = AscendHost(tmp_path / "host")
    host.program(
        "python", f'[ "$1" = -c ] && exec {sys.executable} "$@"; echo "$PERF_HISTORY_DEVICE $ASCEND_HOME_PATH"; exit 9'
    )
    variables = {**READY, **host.variables, "ASCEND_HOME_PATH": "", "PERF_HISTORY_DEVICE": "", "HOME": str(tmp_path)}

    def failure():
        shutil.rmtree(tmp_path / "artifacts", ignore_errors=True)
        path, python = Path(f".github/workflows/{workflow}.yml"), {"vars.PERF_PYTHON": host.root / "bin/python"}
        ((code, output),) = run_job(path, job, origin, tmp_path, expressions=python, **variables)[1]
        return code, output.splitlines()[-1]

    code, message = failure()
    assert (code, message[:32]) == (2, "error: CANN's set_env.sh is not ")
    (set_env := tmp_path / "Ascend/cann/set_env.sh").parent.mkdir(parents=True)
    set_env.write_text(f"export ASCEND_HOME_PATH={host.cann}\n")
    assert failure() == (9, f"npu {host.cann}")
