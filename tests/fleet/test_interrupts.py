"""Ctrl-C ends a command quietly, whatever it is doing. Each one hangs for longer than the test will wait."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from perf_history.system import interrupts
from tests.fleet import doubles
from tests.support import toy

START = "from perf_history.system import interrupts\nimport os, signal, time\n{}with interrupts.ending_promptly():\n"
CTRL_C = "os.kill(os.getpid(), signal.SIGINT)"


def start(*arguments, cwd, env=None):
    """In a process group of its own, as under a shell."""
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def interrupt(process):
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in said) == (130, False), said


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        pytest.param(f"try: {CTRL_C}; time.sleep(600)\nfinally: print('unwound')", "unwound\n", id="plain"),
        pytest.param(f"try: {CTRL_C}; time.sleep(600)\nexcept BaseException: raise ImportError", "", id="converted"),
        pytest.param(f"try: {CTRL_C}; time.sleep(600)\nexcept BaseException: time.sleep(600)", "", id="swallowed"),
        pytest.param(f"class A:\n def __del__(_): {CTRL_C}; time.sleep(600)\nA()\nprint('on')", "", id="finaliser"),
        pytest.param(f"with interrupts.postponed(): {CTRL_C}; print('stored')\nprint('on')", "stored\n", id="storing"),
    ],
)
def test_however_the_interruption_is_met(tmp_path, body, printed):
    # Only what swallows the interruption is left to the deadline, which would cut a slow machine's unwinding short.
    deadline = "" if "except BaseException: time.sleep" in body else "interrupts._UNWINDING_S = 600\n"
    with start("-c", START.format(deadline) + textwrap.indent(body, " "), cwd=tmp_path) as process:
        assert (*process.communicate(timeout=120), process.returncode) == (printed, "", 130)


def test_the_deadline_is_within_the_two_seconds_that_the_docs_promise():
    assert interrupts._UNWINDING_S < 2


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_during_an_import(repository, tmp_path, module):
    toy.start(repository)
    (tmp_path / f"{module}.py").write_text("import time\nprint(flush=True)\ntime.sleep(600)")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with start("-m", "perf_history", "run", cwd=repository.root, env={"PYTHONPATH": path}) as process:
        process.stdout.readline()
        interrupt(process)


@pytest.mark.parametrize(("where", "visible"), [("build", "0"), ("import", "0"), ("call", "0,1")])
def test_in_the_projects_code(repository, cards, tmp_path, where, visible):
    cards.set(0, 1)
    marker = tmp_path / "hanging"
    hang = f"import os, pathlib, time; pathlib.Path({str(marker)!r}).write_text(str(os.getpid())); time.sleep(600)"
    commits = doubles.numbered_commits(repository, tmp_path / "log", 1)
    code = {
        "build": {"make.py": hang},
        "import": {"toy/__init__.py": hang},
        "call": {"toy/__init__.py": f"def latency(): {hang}"},
    }
    commits.append(repository.commit("Hang", code[where]))
    commits.append(repository.commit("Mend", {**doubles.library(tmp_path / "log", 2), "make.py": ""}))
    if where == "build":
        repository.write(toy.config({"build_command": ["return-code=any python make.py"]}))

    env = {**cards.env(visible), "TMPDIR": str(tmp_path)}
    with start("-m", "perf_history", "run", "--rounds", "1", cwd=repository.root, env=env) as process:
        doubles.wait_until(lambda: marker.exists() and marker.read_text() and list(repository.store.glob("runs/*t")))
        interrupt(process)

    doubles.wait_until(lambda: not doubles.is_alive(int(marker.read_text())) and not list(tmp_path.glob("perf-*")))
    assert doubles.stored_numbers(repository, commits) in ([0], [2], [0, 2])
