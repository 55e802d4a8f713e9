"""Ctrl-C while a command waits on something that will not answer."""

import os
import signal
import subprocess
import sys

import pytest

from perf_history.store.folder import Store
from tests.support.results import stored_row
from tests.support.sharing import add_run, bare_repository
from tests.workflows.faults.scenarios import values


@pytest.mark.parametrize("command", ["import", "export", "sync"])
def test_ctrl_c_ends_it(command, tmp_path):
    store, pipe = Store(tmp_path / "store"), tmp_path / "pipe.csv"
    add_run(store, 0)
    # More than a pipe holds.
    store.add([stored_row(1, value=2.0, samples=[[1.0] * 100_000])])
    os.mkfifo(pipe)
    hook = bare_repository(tmp_path / "remote.git") / "hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\nread -r _ <'{pipe}'\n")
    hook.chmod(0o755)
    arguments = {"import": [pipe], "export": ["--out", pipe], "sync": ["remote.git"]}[command]
    words = [sys.executable, "-m", "perf_history", command, *arguments, "--store", store.folder]

    def as_in_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with (
        subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal) as process,
        # Opens once the command has got that far.
        pipe.open("rb" if command == "export" else "wb"),
    ):
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate(timeout=120)

    assert (process.returncode, stderr.strip()) == (130, b"")
    assert values(store) == [1.0, 2.0]
