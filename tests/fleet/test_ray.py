"""`run --ray` on a real cluster."""

import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.fleet import doubles
from tests.fleet.ray_cluster import loopback_cluster
from tests.support import toy
from tests.workflows.faults.killing import ALL_FAULTS

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the extra `ray`")
slow = pytest.mark.skipif(not ALL_FAULTS, reason="starts another cluster; set PERF_HISTORY_ALL_FAULTS=1")


@pytest.fixture
def cluster():
    with loopback_cluster() as started:
        yield started


def start_run(repository, cluster, *arguments):
    command = [sys.executable, "-m", "perf_history", "run", "--ray", cluster.address, "--rounds", "1", *arguments]
    variables = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=repository.root, env={**variables, **cluster.env}, **pipes)


def hang_once(marker, condition):
    """Code for a benchmark: the first call that meets the condition notes its process id, and never returns."""
    path = f"pathlib.Path({str(marker)!r})"
    return f"if {condition} and not {path}.exists(): {path}.write_text(str(os.getpid())); time.sleep(600)"


def test_twenty_commits_are_each_stored_once_although_a_node_is_killed(repository, cluster, tmp_path):
    log, marker = tmp_path / "log", tmp_path / "hanging"
    # Ray's own value of the variable would make this a series of another timing method.
    condition = f"os.environ['NODE_NAME'] == 'second' and os.path.exists({str(log)!r})"
    before = f"assert 'OMP_NUM_THREADS' not in os.environ\n            {hang_once(marker, condition)}"
    commits = doubles.numbered_commits(repository, log, 20, before=before)
    cluster.add_node("head")
    cluster.add_node("second")

    with start_run(repository, cluster, "--json", *commits) as run:
        doubles.wait_until(lambda: marker.exists() and list(repository.store.glob("runs/*.parquet")))
        listening = [
            connection.laddr.ip
            for process in [psutil.Process(run.pid), *cluster.starter.children()]
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        assert run.poll() is None
        cluster.kill_node("second")
        printed, said = run.communicate(timeout=600)

    assert run.returncode == 0, said
    assert json.loads(printed)["commits"] == commits
    assert doubles.stored_numbers(repository, commits) == list(range(20))
    assert sorted(call["number"] for call in doubles.calls(log)) == list(range(20))
    assert cluster.checkouts("head") == []
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


@slow
def test_each_job_gets_one_card_and_a_node_of_another_model_is_left_out(repository, cluster, cards, tmp_path):
    log, others = tmp_path / "log", doubles.DoubledCards(tmp_path / "others")
    commits = doubles.numbered_commits(repository, log, 5)
    cards.set(0, 1)
    others.set(0, 1, model="Other")
    cluster.add_node("head", cards.env("0,1"), num_gpus=2)
    with start_run(repository, cluster, *commits) as run:
        # The first node alone can answer the list_suite.
        assert "through Ray" in run.stderr.readline()
        cluster.add_node("second", others.env("0,1"), num_gpus=2)
        said = run.communicate(timeout=600)[1]

    assert run.returncode == 0, said
    assert "Leaving out a node with Other" in said
    assert doubles.stored_numbers(repository, commits) == list(range(5))
    rows = toy.stored(repository)
    assert (set(rows["machine"]), set(rows["card"])) == ({"Double"}, {"GPU-0", "GPU-1"})
    timed_on = {commits[call["number"]]: f"GPU-{call['card']}" for call in doubles.calls(log)}
    assert timed_on == dict(rows[["commit", "card"]].values)

    with start_run(repository, cluster, "HEAD", "--ray-label", "name=second") as run:
        assert run.communicate()[0] == "Measured 1 commit on Other.\n"
    with start_run(repository, cluster, "--device", "npu", "--wait", "0") as run:
        assert "no node with 1 NPU" in run.communicate()[1]


@slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_frees_the_nodes_and_the_next_finishes_the_job(repository, cluster, tmp_path, how):
    log, marker = tmp_path / "log", tmp_path / "hanging"
    commits = doubles.numbered_commits(repository, log, 3, before=hang_once(marker, f"os.path.exists({str(log)!r})"))
    cluster.add_node("head")
    with start_run(repository, cluster) as run:
        doubles.wait_until(lambda: marker.exists() and marker.read_text() and list(repository.store.glob("runs/*t")))
        run.send_signal(how)
        said = run.communicate(timeout=120)[1]
    assert "Traceback" not in said
    doubles.wait_until(lambda: not doubles.is_alive(int(marker.read_text())) and not cluster.checkouts("head"))
    with start_run(repository, cluster) as run:
        run.communicate()
    assert doubles.stored_numbers(repository, commits) == [0, 1, 2]


@slow
def test_a_commit_that_no_worker_can_measure_is_named_and_left_for_the_next_run(repository, cluster, tmp_path):
    log = tmp_path / "log"
    commits = doubles.numbered_commits(repository, log, 1)
    commits.append(repository.commit("Fatal", doubles.library(log, 1, before="os.kill(os.getppid(), 9); os._exit(1)")))
    commits.append(repository.commit("Sound", doubles.library(log, 2)))
    cluster.add_node("head")
    for _ in range(2):
        with start_run(repository, cluster) as run:
            said = run.communicate()[1]
        assert (run.returncode, f"{commits[1][:8]}: not measured" in said, 'File "' in said) == (3, True, False), said
        assert doubles.stored_numbers(repository, commits) == [0, 2]


@slow
def test_an_alert_is_verified_on_the_cluster(repository, cluster):
    toy.start(repository, suite="import toy\ndef track_add(): return toy.latency('add', 1)")
    repository.commit("Slower", toy.library(add=200))
    cluster.add_node("head")
    with start_run(repository, cluster, "--json") as run:
        printed, said = run.communicate()
    assert [alert["verified"] for alert in json.loads(printed)["alerts"]] == [True], said


def test_an_address_with_no_cluster_is_refused_at_once(repository):
    toy.start(repository)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        said = repository.perf_history("run", "--ray", address, exit_code=2).stderr
    assert f"Cannot reach a Ray cluster at '{address}'" in said
    assert "Traceback" not in said
