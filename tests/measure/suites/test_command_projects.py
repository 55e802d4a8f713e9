"""Projects whose benchmarks are a command that writes a result file."""

import shlex

import pytest

import perf_history
from perf_history.formats import registry
from perf_history.formats.source import ReadLog
from perf_history.model.collectors import CommandCollector
from perf_history.model.sheet import SheetOptions
from perf_history.settings import settings_from_mapping
from tests.support import toy

# It fills a folder, as an older `perf_report` does.
SCRIPT = """
    import os, sys
    import toy

    os.makedirs(sys.argv[1])
    rows = [f"{n}.000000,{toy.latency('add', n) * 1e3},{toy.latency('mul', n) * 1e3}" for n in (1, 2)]
    open(f"{sys.argv[1]}/ops.csv", "w").write("\\n".join(["N,add,mul", *rows]))
"""
COLUMNS = {"axes": ["N"], "unit": "ms"}


@pytest.fixture
def project(repository, monkeypatch):
    monkeypatch.setenv("PERF_HISTORY_DEVICE", "cpu")
    files = {".gitignore": "__pycache__/\n.perf-history/\nresults/\n", "scripts/bench.py": SCRIPT, **toy.library()}
    repository.commit("Start", files | toy.config(command="python scripts/bench.py {result_file}", columns=COLUMNS))
    return perf_history.Project(repository.root / "asv.conf.json")


def test_a_slower_commit_is_gated_and_bisected(project, repository):
    slow = repository.commit("Slow", toy.library(mul=130))
    repository.commit("Later")
    found = toy.verdicts(project.gate("HEAD~2").to_dict())
    assert found == {(1, "add"): "same", (2, "add"): "same", (1, "mul"): "slower", (2, "mul"): "slower"}
    assert project.bisect("HEAD~2", "HEAD").commit.hash == slow


def test_a_baseline_may_be_the_commands_own_sheet(project, tmp_path):
    sheet, saved = tmp_path / "ops.csv", tmp_path / "saved.jsonl"
    rows = [f"{n},{n * 100e-3},{n * 50e-3}" for n in (1, 2)]
    sheet.write_text("\n".join(["N,add,mul", *rows]))
    found = toy.verdicts(project.bench(baseline=sheet, save=saved, rounds=1).comparison.to_dict())
    assert found == {(1, "add"): "same", (2, "add"): "same", (1, "mul"): "slower", (2, "mul"): "slower"}

    assert project.bench(baseline=saved, rounds=1).comparison.counts() == {"same": 4}

    exported = tmp_path / "exported.csv"
    with exported.open("w", newline="") as file:
        registry.WRITERS["csv"](registry.read_file(saved, ReadLog())[1], file)
    assert project.bench(baseline=exported, rounds=1).comparison.counts() == {"same": 4}


def test_a_change_cannot_hide_its_slowdown_by_editing_the_program(project, repository):
    repository.write({**toy.library(mul=200), "scripts/bench.py": SCRIPT.replace("1e3", "5e2")})
    result = project.gate("main", select="n=1")
    assert toy.verdicts(result.to_dict()) == {(1, "add"): "faster", (1, "mul"): "slower"}
    assert result.caveats == ["1 case whose benchmark this change edits"]

    renamed = {name: text.replace("latency", "delay") for name, text in toy.library(mul=200).items()}
    repository.write({**renamed, "scripts/bench.py": SCRIPT.replace("1e3", "5e2").replace("latency", "delay")})
    assert project.gate("main", select="n=1").counts() == {"uncompared": 2}


@pytest.mark.parametrize(
    ("command", "path", "is_held"),
    [
        ("python ./tools/time.py", "tools/time.py", True),
        ("sh -c 'python -m tools.time'", "tools/time.py", True),
        ("build/run", "src/gemm_benchmark.cu", True),
        ("build/run", "src/gemm.cu", False),
    ],
)
def test_the_programs_files_are_those_that_the_command_names_or_that_are_named_as_benchmarks(command, path, is_held):
    assert CommandCollector(tuple(shlex.split(command)), SheetOptions()).holds(path.split("/")) is is_held


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (SCRIPT + "    sys.exit('no card')", "exited with code 1. no card"),
        ("print('usage')", "wrote nothing to {result_file}. usage"),
        ("import sys; open(sys.argv[1], 'w').write('N,add\\n1,2\\n2,x')", "{result_file}: line 3: 'x' is not a number"),
    ],
    ids=["exit code", "no file", "bad line"],
)
def test_a_command_that_fails_fails_the_gate(project, repository, script, cause):
    repository.write({"scripts/bench.py": script})
    result = project.gate("main")
    assert (result.exit_code, result.counts()) == (3, {"failed": 4})
    assert cause in result.cases[0].reason


def test_a_command_that_hangs_is_stopped(project, repository):
    repository.write(toy.config({"default_benchmark_timeout": 0.2}, command=["sh", "-c", "sleep 99", "{result_file}"]))
    assert project.bench().problems == ["reading the cases failed: timed out after 0.2 s"]


@pytest.mark.parametrize(
    ("ours", "cause"),
    [
        ({"command": "./bench"}, "with {result_file}"),
        ({"command": "./bench '{result_file}"}, "quotes are closed"),
        ({"command": "./bench {result_file}", "pytest": []}, "cannot both be set"),
        ({"columns": COLUMNS}, "is not set"),
        ({"pytest": [1]}, "a list of strings"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, ours, cause):
    with pytest.raises(perf_history.UserError, match=cause):
        settings_from_mapping({"perf_history": ours}, tmp_path / "asv.conf.json")
