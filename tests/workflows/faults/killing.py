"""Runs the real command line, and kills it with SIGKILL at a chosen moment.

Most of a command's time goes to importing and computing, where a kill can harm nothing. So a moment is counted in
steps, the calls by which the command changes a file or starts a process. Commands are forked from a server that has
imported the large libraries, which makes one about five times as cheap.
"""

import multiprocessing
import os
import random
import resource
import signal
import stat
import sys
import tempfile
import threading
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

ALL_FAULTS = os.environ.get("PERF_HISTORY_ALL_FAULTS") == "1"
_STEPS = {"os.rename", "os.remove", "os.rmdir", "os.fsync", "subprocess.Popen", "os.fork"}
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    ["pandas", "pyarrow.parquet", "pyarrow.compute", "scipy.stats", "jinja2", "typer", "rich.console", "json5"]
)
# Starting a process polls all the others. Of two threads that read one's exit code at once, the second gets 255.
_POLLING = threading.Lock()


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
        details = [*map(str, arguments)], cwd, {**os.environ, **(env or {})}, kill_at, logs
        process = _SERVER.Process(target=_command, args=details)
        with _POLLING:
            process.start()
        if not wait([process.sentinel], timeout_s):
            os.killpg(process.pid, signal.SIGKILL)
            raise TimeoutError(f"{arguments} did not end in {timeout_s} s")
        with _POLLING:
            process.join()
        stdout, stderr, steps = (log.read_text() for log in logs)
    assert "Traceback" not in stderr, stderr
    calls = [line.partition(" ")[::2] for line in steps.splitlines()]
    return Outcome(process.exitcode, stdout, stderr, calls, process.pid)


def leftovers(*folders):
    """The temporary files of unfinished writes."""
    return sorted(path for folder in folders for path in Path(folder).rglob(".*.tmp"))


def _command(arguments, cwd, env, moment, logs):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    stdout, stderr, steps = (os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND) for log in logs)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    # As on a terminal: what the command has said must not die in a buffer.
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv = ["perf-history", *arguments]
    from perf_history.cli.main import main

    _watch_steps(moment, steps)
    main()


def _watch_steps(moment, log):
    pid, taken = os.getpid(), iter(range(sys.maxsize))

    def kill(*_):
        (os.killpg if moment.whole_group else os.kill)(pid, moment.signal_number)

    def on_event(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(details[0], int)
        subject = (
            ascii(details[1] if event == "subprocess.Popen" else details[:1]) if is_write or event in _STEPS else None
        )
        if subject is None or "__pycache__" in subject or os.getpid() != pid:
            return
        step = next(taken)
        if moment is None or step <= moment.step:
            os.write(log, f"{event} {subject}\n".encode())
        if moment is None or step < moment.step:
            return
        if step > moment.step:
            # The file was too short to tear. The limit must not reach the processes that the command starts.
            if moment.torn_at is not None:
                kill()
        elif moment.torn_at is not None and is_write:
            signal.signal(signal.SIGXFSZ, kill)
            resource.setrlimit(resource.RLIMIT_FSIZE, (moment.torn_at, moment.torn_at))
        elif moment.delay_s:
            threading.Timer(moment.delay_s, kill).start()
        else:
            kill()

    fsync = os.fsync

    def announced_fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            sys.audit("os.fsync", descriptor)
        fsync(descriptor)

    os.fsync = announced_fsync
    sys.addaudithook(on_event)
