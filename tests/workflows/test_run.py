"""Which commits and cases `run` measures, and what it stores."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from perf_history import Project
from tests.support import toy


def commits_with_costs(repository, *costs):
    return [repository.commit(f"Cost {cost}", toy.library(add=cost)) for cost in costs]


def test_starts_with_the_newest_three_and_then_measures_what_is_new(repository):
    toy.start(repository)
    first = commits_with_costs(repository, 100, 100, 100, 100)
    assert repository.json("run")["commits"] == first[1:]
    assert repository.json("run")["commits"] == []
    later = commits_with_costs(repository, 100, 100, 100, 100)
    assert repository.json("run")["commits"] == later
    assert repository.json("run", f"{first[0]}~..{later[0]}")["commits"] == first[:1]
    assert len(toy.stored(repository)) == 8 * 4


def test_a_row_holds_the_commit_its_rounds_and_their_setting(repository):
    commit = toy.start(repository)
    repository.git("tag", "-a", "v1", "-m", "Release")
    repository.write(toy.library(add=999))
    repository.perf_history("run", "v1", "-K", "op=add and size=2", "--machine", "context")
    (row,) = toy.stored(repository).to_dict("records")
    assert (row["commit"], row["commit_subject"], row["origin"]) == (commit, "Start", "run")
    assert (row["machine"], row["env"], row["benchmark"]) == ("context", "host", toy.BENCHMARK)
    assert (row["params"], row["unit"], row["status"]) == ('{"op": "add", "size": 2}', "seconds", "ok")
    assert row["value"] == pytest.approx(200e-6)
    assert [len(samples) for samples in row["samples"]] == [1, 1, 1]
    assert "python" in row["toolchain"]


def test_a_selection_leaves_the_rest_to_do_and_force_measures_again(repository):
    toy.start(repository)
    commits_with_costs(repository, 100, 100)
    assert len(repository.json("run", "-K", "op=add")["cases"]) == 6
    assert {case["params"]["op"] for case in repository.json("run")["cases"]} == {"mul"}
    assert len(toy.stored(repository)) == 12
    assert len(repository.json("run", "HEAD", "--force")["cases"]) == 4


def test_failed_cases_are_measured_again_only_on_request(repository):
    toy.start(repository, suite="import os\ndef track_flaky(): return int(os.environ['N'])\ndef track_fine(): return 1")
    repository.perf_history("run", exit_code=3)
    assert repository.json("run", env={"N": "7"})["cases"] == []
    (case,) = repository.json("run", "--retry-failed", env={"N": "7"})["cases"]
    assert (case["benchmark"], case["value"]) == ("ops.track_flaky", 7)


def test_a_suite_that_stops_importing_has_failed_not_vanished(repository):
    toy.start(repository, {"benchmarks/other.py": "def track_other(): return 1"})
    repository.perf_history("run")
    repository.commit("Break", {"toy/__init__.py": "raise RuntimeError('no driver')"})
    cases = repository.json("run", exit_code=3)["cases"]
    assert {case["benchmark"]: case["status"] for case in cases} == {toy.BENCHMARK: "failed", "other.track_other": "ok"}
    assert all("no driver" in case["reason"] for case in cases if case["status"] == "failed")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_resumes_after_an_interruption_and_leaves_no_process(repository, tmp_path, how):
    marker = tmp_path / "pid"
    hanging = f"""
        import os, pathlib, time
        def latency(op, size):
            if "HANG" in os.environ:
                pathlib.Path("{marker}.new").write_text(str(os.getpid()))
                os.rename("{marker}.new", "{marker}")
                time.sleep(600)
            return size * 1e-4
    """
    first = toy.start(repository)
    rest = [repository.commit("Hang", {"toy/__init__.py": hanging}), repository.commit("Next")]
    command = ["env", "HANG=1", f"TMPDIR={tmp_path}", sys.executable, "-m", "perf_history", "run"]
    with subprocess.Popen(command, cwd=repository.root, stderr=subprocess.PIPE, text=True) as process:
        while not marker.exists() and process.poll() is None:
            time.sleep(0.05)
        worker = psutil.Process(int(marker.read_text()))
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    worker.wait(timeout=120)
    assert set(toy.stored(repository)["commit"]) == {first}
    assert repository.json("run")["commits"] == rest


def test_bench_times_the_working_tree_and_stores_nothing(repository):
    toy.start(repository)
    repository.write(toy.library(add=250))
    assert "250 us" in repository.perf_history("bench", "-K", "op=add").stdout
    assert repository.perf_history("bench", "--list").stdout.splitlines()[0] == f"{toy.BENCHMARK}(op=add, size=1)"
    assert not repository.store.exists()
    assert not (repository.root / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonsense"], "knows no commit 'nonsense'"),
        (["HEAD..HEAD"], "holds no commits"),
        (["-K", "sise=1"], "Did you mean 'size'"),
        (["--device", "gpu"], "cannot time a device 'gpu'"),
        (["--machine", "../x"], "asv names a folder after the machine"),
        (["--config", "absent.json"], "absent.json: No such file"),
    ],
)
def test_bad_arguments_get_a_message_and_exit_2(repository, arguments, message):
    toy.start(repository)
    errors = repository.perf_history("run", *arguments, exit_code=2).stderr
    assert message in errors
    assert "Traceback" not in errors


def test_an_alert_over_skipped_commits_is_verified_and_bisected(repository):
    toy.start(repository, suite="import toy\ndef track_add(): return toy.latency('add', 1)")
    commits = commits_with_costs(repository, 100, 100, 200, 200)
    (alert,) = repository.json("run", commits[0], commits[3], "--rounds", "1")["alerts"]
    assert (alert["commit"], alert["commits_in_range"]) == (commits[2], 1)
    assert (alert["state"], alert["verified"]) == ("open", True)


def test_a_smaller_workload_in_a_helper_module_is_the_benchmarks_doing(repository):
    suite = "import toy\nfrom .sizes import N\ndef track_add(): return toy.latency('add', N)"
    toy.start(repository, {"benchmarks/sizes.py": "N = 4", **toy.config(rounds=1, verify_budget_s=0)}, suite)
    commits_with_costs(repository, 100, 200)
    project = Project(repository.root / "asv.conf.json")
    project.run(device="cpu")
    shrinking = repository.commit("Shrink", {"benchmarks/sizes.py": "N = 2"})
    project.run(device="cpu")
    faster, slower = project.alerts().alerts
    assert (faster.commit, faster.cause, slower.direction, slower.state) == (shrinking, "benchmark", "slower", "open")
