"""The process that imports a commit once and forks a measuring process on request.

It does nothing else: a child forked after a threaded torch operation, or after the first use of a card, hangs or fails.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, Protocol

from perf_history.measure.checkout.isolation import CodeTree
from perf_history.measure.devices import open_device
from perf_history.measure.processes.messages import Task
from perf_history.measure.processes.tasks import TaskRunner
from perf_history.measure.processes.transport import receive_connection
from perf_history.measure.suites.pytest_.messages import PytestSuite

_PROBE_TIMEOUT_S = 5
# More objects than any import makes. Unlike 0 and `gc.disable`, no suite would set it itself.
_NO_COLLECTIONS = 2**31 - 1


class _Runner(Protocol):
    def run(self, task: Task) -> object: ...


def open_runner(code: CodeTree, suite: Path | PytestSuite) -> _Runner:
    if isinstance(suite, Path):
        return TaskRunner(code, suite)
    from perf_history.measure.suites.pytest_.runner import PytestRunner

    return PytestRunner(code, suite)


def serve(commands: "Connection") -> None:
    code, suite, import_once = commands.recv()
    with _lasting_objects():
        runner = open_runner(code, suite) if import_once else None
    commands.send(_can_fork())
    children: set[int] = set()
    try:
        while True:
            request, argument = commands.recv()
            if request == "fork":
                log, is_spare = argument
                child = _start_child(commands, log, is_spare, runner, code, suite)
                children.add(child)
                commands.send(child)
            else:
                children.discard(argument)
                commands.send(_stop(argument))
    except (EOFError, ConnectionError):
        pass
    finally:
        # However the commanding process ended, nothing may go on using the device.
        for child in children:
            _stop(child)


@contextlib.contextmanager
def _lasting_objects() -> Iterator[None]:
    """Collections would take a fifth of the import's time. A child's first would touch, and so copy, every object."""
    usual = gc.get_threshold()
    gc.set_threshold(_NO_COLLECTIONS)
    yield
    gc.freeze()
    if gc.get_threshold()[0] == _NO_COLLECTIONS:
        gc.set_threshold(*usual)


def _start_child(
    commands: "Connection",
    log: Path | None,
    is_spare: bool,
    runner: _Runner | None,
    code: CodeTree,
    suite: Path | PytestSuite,
) -> int:
    with receive_connection(commands) as tasks:
        os.set_inheritable(tasks.fileno(), False)

        def work() -> None:
            commands.close()
            if log:
                _redirect_output(log)
            own = runner or open_runner(code, suite)
            if is_spare:
                with contextlib.suppress(Exception):  # its first task will meet the fault again, and report it
                    open_device().load_driver()
            _work_on(tasks, own)

        return _fork(work)


def _work_on(tasks: "Connection", runner: _Runner) -> None:
    with contextlib.suppress(EOFError):
        while True:
            task = tasks.recv()
            tasks.send("started")
            outcome = runner.run(task)
            sys.stdout.flush()
            tasks.send(outcome)


def _fork(work: Callable[[], object]) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    child = os.fork()
    if child == 0:
        _run_and_exit(work)
    # Its own group, so that stopping it also stops its compilers. Both sides set it, as either may run first.
    with contextlib.suppress(OSError):
        os.setpgid(child, child)
    return child


def _run_and_exit(work: Callable[[], object]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _stop(child: int) -> int:
    """The child's exit code; minus the signal's number if one ended it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _redirect_output(log: Path) -> None:
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def _can_fork() -> bool:
    torch = sys.modules.get("torch")
    if threading.active_count() > 1:
        return False
    if torch is None:
        return True
    if torch.cuda.is_initialized():
        return False

    def threaded_operation() -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PROBE_TIMEOUT_S)
        torch.ones(1 << 20).sum()

    # Nothing says whether importing the suite started torch's thread pool, so a child finds out.
    return os.waitpid(_fork(threaded_operation), 0)[1] == 0


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    serve(Connection(int(sys.argv[1])))
    # Unloading torch takes a second that nobody should wait for.
    os._exit(0)
