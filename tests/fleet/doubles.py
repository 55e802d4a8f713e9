"""A host with doubled NVIDIA cards, and a project that logs where and when it is timed."""

import json
import os
import time
from pathlib import Path

import psutil

from perf_history.system import atomic
from tests.support import toy

DOUBLE = Path(__file__).with_name("nvml_double")
POWER_CAP, HEAT = 0x4, 0x20


class DoubledCards:
    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder

    def set(self, *indices, **state):
        for index in indices:
            atomic.write_text(self.folder / f"GPU-{index}.json", json.dumps(state))

    def env(self, visible):
        path = os.pathsep.join(filter(None, [str(DOUBLE), os.environ.get("PYTHONPATH")]))
        doubled = {"PYTHONPATH": path, "NVML_DOUBLE": str(self.folder), "PERF_HISTORY_DEVICE": "cuda"}
        return {**doubled, "CUDA_VISIBLE_DEVICES": visible}


def library(log, number, seconds=0.0, before="pass"):
    """Each call takes `seconds` and reports `number`, so that a row shows whose code it came from."""
    code = f"""
        import json, os, pathlib, time
        def latency():
            start = time.time()
            {before}
            time.sleep({seconds})
            entry = dict(number={number}, card=os.environ.get("CUDA_VISIBLE_DEVICES"), start=start, end=time.time())
            with open({str(log)!r}, "a") as file:
                file.write(json.dumps(entry) + "\\n")
            return 1000 + {number}
    """
    return {"toy/__init__.py": code}


def numbered_commits(repository, log, count, **how):
    """Their values differ by too little for an alert, so none is measured a second time."""
    suite = "import toy\ndef track_latency(): return toy.latency()"
    first = toy.start(repository, library(log, 0, **how), suite)
    return [first, *(repository.commit(f"Commit {n}", library(log, n, **how)) for n in range(1, count))]


def calls(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def stored_numbers(repository, commits):
    """Each row's commit, by its place in `commits`. Fails if a row holds another commit's value."""
    rows = toy.stored(repository) if repository.store.exists() else {"commit": [], "value": []}
    numbers = [commits.index(commit) for commit in rows["commit"]]
    assert list(rows["value"]) == [1000 + number for number in numbers]
    return sorted(numbers)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
