"""The scripts under ci/, and the workflows that call them."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from perf_history.measure.devices.npu import npu_smi
from tests.framework import warm
from tests.measure.devices.npu.host import AscendHost, Card
from tests.support import toy

ROOT = Path(__file__).parents[1]
WORKFLOWS = sorted(ROOT.glob(".github/workflows/*.yml"))
# Stands in for GitHub: keeps the comments in a file, and filters them with the real jq as gh does.
FAKE_GH = f"""#!{sys.executable}
import json, os, pathlib, subprocess, sys
path, arguments = pathlib.Path(os.environ["COMMENTS"]), sys.argv[1:]
comments = json.loads(path.read_text())
if "--jq" in arguments:
    subprocess.run(["jq", "-r", arguments[-1], path], check=True)
elif "PATCH" in arguments:
    comments[int(arguments[3].rpartition("/")[2])]["body"] = sys.stdin.read()
else:
    comments.append({{"id": len(comments), "user": {{"login": "github-actions[bot]"}}, "body": sys.stdin.read()}})
path.write_text(json.dumps(comments))
"""
RECORDING_PYTHON = f"""#!/bin/sh
[ "$1" = -m ] || exec {sys.executable} "$@"
echo "$PERF_HISTORY_DEVICE $ASCEND_HOME_PATH $*" >&2
[ "$2" != mypy ] || exit "${{MYPY:-0}}"
case "$*" in *.cards) echo "$CARDS" ;; *small) exit "$SMALL" ;; *large) exit "$LARGE" ;; esac
"""


@pytest.fixture
def project(repository):
    shutil.copytree(ROOT / "ci", repository.root / "ci")
    toy.start(repository)
    return repository


def script(project, name, *arguments, exit_code=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    defaults = {"PERF_HISTORY_READY": "1", "PYTHON": warm.interpreter(), "PERF_HISTORY_DEVICE": "cpu"}
    environment = {**inherited, **defaults, **variables}
    command = [shutil.which("bash"), project.root / "ci" / name, *arguments]
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done


def test_the_nightly_job_builds_the_site_even_when_a_case_fails(project, tmp_path):
    project.commit("Break mul", toy.library(mul=None))
    done = script(project, "nightly.sh", exit_code=3, PERF_HISTORY_STORE=str(tmp_path / "a store"))
    page = Path(done.stdout.splitlines()[-1])
    assert "Break mul" in page.read_text()

    shutil.rmtree(page.parent)
    assert Path(script(project, "site.sh", tmp_path / "a store").stdout.splitlines()[-1]) == page
    assert "Break mul" in page.read_text()


def test_the_gate_script_reads_the_pull_requests_text_as_text(project, tmp_path):
    project.write(toy.library(add=130))
    report = project.root / ".perf-history/gate/report.md"
    script(project, "gate.sh", "main", exit_code=1, PULL_REQUEST_TEXT=f"$(touch {tmp_path}/ran)")
    assert "Failed: 2 slower" in report.read_text()
    assert not (tmp_path / "ran").exists()
    script(project, "gate.sh", "main", PULL_REQUEST_TEXT="Perf-Accept: op=add -- wanted")
    script(project, "gate.sh", "absent", exit_code=2)
    assert "stopped with exit code 2" in report.read_text()


@pytest.mark.parametrize(("present", "advice"), [([], "apt-get install git"), (["git"], "apt-get install g++")])
def test_a_missing_tool_is_named_with_what_to_install(project, tmp_path, present, advice):
    for program in ["dirname", *present]:
        (tmp_path / program).symlink_to(shutil.which(program))
    assert advice in script(project, "nightly.sh", exit_code=2, PATH=str(tmp_path), CXX="").stderr


@pytest.fixture
def recording_python(tmp_path):
    """A Python that only logs each `-m` call, and answers for the number of cards and for each stage of pytest."""
    path = tmp_path / "python"
    path.write_text(RECORDING_PYTHON)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("cards", "small", "large", "exit_code", "stages"),
    [
        (0, 0, 1, 0, 1),
        (2, 0, 0, 0, 2),
        (2, 1, 0, 1, 2),
        (2, 0, 1, 1, 2),
        (2, 5, 0, 0, 2),
        (2, 5, 5, 5, 2),
        (2, 2, 0, 2, 1),
    ],
)
def test_large_tests_run_in_a_second_stage(project, recording_python, cards, small, large, exit_code, stages):
    answers = {"CARDS": str(cards), "SMALL": str(small), "LARGE": str(large)}
    done = script(project, "test.sh", "-n", "6", exit_code=exit_code, PYTHON=str(recording_python), **answers)
    calls = [line.partition("-n 6 ")[2] for line in done.stderr.splitlines() if "pytest" in line]
    assert calls == ["--memory small", "--numprocesses 2 --memory large"][:stages]


def test_a_type_error_fails_although_the_tests_pass(project, recording_python):
    answers = {"MYPY": "1", "CARDS": "0", "SMALL": "0"}
    assert "mypy failed" in script(project, "test.sh", exit_code=1, PYTHON=str(recording_python), **answers).stderr


def test_an_ascend_runner_gets_canns_environment_and_never_times_its_cpu(project, recording_python, tmp_path):
    host = AscendHost(tmp_path / "host")
    variables = {**host.variables, "PERF_HISTORY_DEVICE": "", "ASCEND_HOME_PATH": "", "HOME": str(tmp_path)}
    (set_env := tmp_path / "Ascend/cann/set_env.sh").parent.mkdir(parents=True)
    set_env.write_text(f"false\necho $NEVER_SET sourced\nexport ASCEND_HOME_PATH={host.cann}\n")

    done = script(project, "nightly.sh", **variables, PYTHON=str(recording_python))
    assert f"npu {host.cann} -m perf_history run" in done.stderr
    assert done.stdout == ""
    assert "CANN_SET_ENV" in script(project, "nightly.sh", exit_code=2, **variables, CANN_SET_ENV="/absent").stderr
    host.show(Card(0, "Critical"))
    assert "Cannot time on npu" in script(project, "nightly.sh", exit_code=2, **variables).stderr


def test_the_scripts_look_for_the_ascend_driver_where_perf_history_does():
    assert f"folders={':'.join(npu_smi._USUAL_FOLDERS)}\n" in (ROOT / "ci/environment.sh").read_text()


@pytest.mark.skipif(find_spec("torch_npu") is not None, reason="torch_npu is installed")
def test_an_ascend_runner_needs_the_hosts_own_torch_npu(project):
    assert "has no torch_npu" in script(project, "nightly.sh", exit_code=2, PERF_HISTORY_DEVICE="npu").stderr


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_the_comment_is_posted_once_and_then_updated(project, tmp_path):
    (tmp_path / "gh").write_text(FAKE_GH)
    (tmp_path / "gh").chmod(0o755)
    quote = {"id": 0, "user": {"login": "someone"}, "body": "<!-- perf-history gate: a5 -->\nquoted"}
    comments, report = tmp_path / "comments.json", tmp_path / "report.md"
    comments.write_text(json.dumps([quote]))
    for text in ("first", "second"):
        report.write_text(text)
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "COMMENTS": str(comments), "GITHUB_REPOSITORY": "o/r"}
        script(project, "comment.sh", "7", "a5", report, **variables)
    assert [comment["body"].splitlines()[1] for comment in json.loads(comments.read_text())] == ["quoted", "second"]


def test_no_self_hosted_job_can_write_and_pull_requests_need_approval_first():
    jobs = {name: job for path in WORKFLOWS for name, job in yaml.safe_load(path.read_text())["jobs"].items()}
    self_hosted = {name: job for name, job in jobs.items() if "self-hosted" in str(job["runs-on"])}
    assert [job["permissions"] for job in self_hosted.values()] == [{"contents": "read"}] * 3
    assert (self_hosted["gate"]["needs"], self_hosted["gate"].get("if")) == ("approval", None)
    assert "needs.approval.result == 'success'" in self_hosted["operators"]["if"]


def test_the_operators_tests_run_on_a_card_or_fail(project, recording_python):
    variables = {"PYTHON": str(recording_python), "SMALL": "0", "LARGE": "0"}
    assert "no usable card" in script(project, "operators.sh", exit_code=2, CARDS="0", **variables).stderr
    assert "tests/ops tests/ascend -m npu or cuda" in script(project, "operators.sh", CARDS="1", **variables).stderr


def test_a_gate_that_is_killed_leaves_a_report_that_says_so(project, tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\n[ "$1" = -c ] || kill -9 $PPID')
    python.chmod(0o755)
    script(project, "gate.sh", exit_code=-9, PYTHON=str(python))
    assert "was stopped before it had a result" in (project.root / ".perf-history/gate/report.md").read_text()


@pytest.mark.parametrize(("toolkit", "extras"), [("", "ops dev nvcc"), ("/opt/cuda", "ops dev")])
def test_nvcc_is_installed_only_where_there_is_none(project, tmp_path, toolkit, extras):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    test_script = (ROOT / "ci/test.sh").read_text().replace("/usr/local/cuda", str(tmp_path))
    project.write({"ci/test.sh": test_script, "ci/environment.sh": 'use_environment() { echo "$*"; exit; }'})
    assert script(project, "test.sh", PATH=str(tmp_path), CUDA_HOME=toolkit, CUDA_PATH="").stdout == f"{extras}\n"


def eslint(folder):
    program = ROOT / "node_modules/.bin/eslint"
    if not (program.exists() and shutil.which("node")):
        pytest.skip("needs ESLint: install Node.js 20.19 or newer, and run `npm ci`")
    done = subprocess.run([program, "--format", "json"], cwd=folder, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return [
        (Path(file["filePath"]).name, message["line"], message["ruleId"])
        for file in json.loads(done.stdout)
        for message in file["messages"]
    ]


def test_new_javascript_passes_its_linter():
    assert eslint(ROOT) == []


def test_the_linter_knows_the_names_that_the_sites_scripts_share(tmp_path):
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    for name in ("eslint.config.mjs", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    (site := tmp_path / "perf_history/report/site/static").mkdir(parents=True)
    (site / "main.js").write_text("var shared = exempt();\nconst [first, { second = 2 }] = shared;")
    (site / "good.js").write_text("function good() { return [shared, first, second, document, Plotly]; }")
    (site / "bad.js").write_text("good(misspelt);\nfunction shared() {}")
    assert eslint(tmp_path) == [("bad.js", 1, "no-undef"), ("bad.js", 2, "no-redeclare")]


@pytest.mark.parametrize("command", [["actionlint"], ["zizmor", "--offline"]], ids=lambda command: command[0])
def test_the_workflows_pass_their_linters(command):
    program = shutil.which(command[0], path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if program is None:
        pytest.skip(f"needs {command[0]}, which .ci/run installs")
    done = subprocess.run([program, *command[1:], *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
