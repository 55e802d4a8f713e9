"""Runs the real command line, and kills it with SIGKILL at a chosen moment.

Most of a command's time goes to importing and computing, where a kill can harm nothing. So a moment is counted in
steps, the calls by which the command changes a file or starts a process. The command is forked from a warm process, and
what it starts is not.
"""

import json
import os
import random
import signal
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.framework import warm

ALL_FAULTS = os.environ.get("PERF_HISTORY_ALL_FAULTS") == "1"
_WATCHED = Path(__file__).with_name("watched.py")


@dataclass(frozen=True)
class Moment:
    step: int  # the kill comes just before this step, unless one of the next two says otherwise
    delay_s: float = 0.0
    torn_at: int | None = None  # in the middle of a write, at this size of the file
    whole_group: bool = False  # as a CI system kills; else the command alone, as the out-of-memory killer does
    signal_number: int = signal.SIGKILL


@dataclass(frozen=True)
class Outcome:
    exit_code: int  # minus the signal's number, where one ended it
    stdout: str
    stderr: str
    steps: list[tuple[str, str]]  # each call, and its first argument
    pid: int  # also the id of its session and its process group

    @property
    def was_killed(self):
        return self.exit_code == -signal.SIGKILL


def seeds(full, default):
    return range(full if ALL_FAULTS else default)


def choose_moment(seed, steps, longest_delay_s=0.03):
    """`steps` are an undisturbed command's. Seeds take turns: at an fsync, inside a write, at any step, after one."""
    rng = random.Random(seed)
    group = rng.random() < 0.5
    aim = ["os.fsync", "open", None, None][seed % 4]
    fitting = [
        index for index, (call, subject) in enumerate(steps) if aim is None or (aim == call and "lock'" not in subject)
    ]
    step = rng.choice(fitting or range(len(steps)))
    if aim == "open":
        return Moment(step, torn_at=rng.choice([1, 40, 700]), whole_group=group)
    return Moment(step, delay_s=rng.uniform(0, longest_delay_s) if seed % 4 == 3 else 0, whole_group=group)


def run(*arguments, cwd, env=None, kill_at=None, timeout_s=300):
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, name) for name in ("stdout", "stderr", "steps")]
        words = ["-P", _WATCHED, logs[2], json.dumps(kill_at and asdict(kill_at)), *arguments]
        with Path(os.devnull).open() as stdin, logs[0].open("a") as out, logs[1].open("a") as err:
            variables = {**os.environ, **(env or {}), warm.ALONE_VARIABLE: "1"}
            process = warm.start(words, [warm.COMMAND], (stdin, out, err), cwd, variables, new_session=True)
        process.wait(timeout_s)
        stdout, stderr, steps = (log.read_text() for log in logs)
    assert "Traceback" not in stderr, stderr
    calls = [line.partition(" ")[::2] for line in steps.splitlines()]
    return Outcome(process.returncode, stdout, stderr, calls, process.pid)


def leftovers(*folders):
    """The temporary files of unfinished writes."""
    return sorted(path for folder in folders for path in Path(folder).rglob(".*.tmp"))
