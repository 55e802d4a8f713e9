"""Starts, feeds and stops the measuring processes of one commit."""

import contextlib
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from perf_history.measure.checkout.isolation import CodeTree
from perf_history.measure.processes.messages import Task
from perf_history.measure.processes.scratch import Scratch
from perf_history.measure.suites.catalog import Catalog
from perf_history.model.measurement import BROKEN, Measurement
from perf_history.system.errors import UserError

IMPORT_TIMEOUT_S = 600
_SERVER_MODULE = "perf_history.measure.processes.server"
_LOG_TAIL_CHARACTERS = 400
_UNUSED = object()


@dataclass(eq=False)
class _Worker:
    pid: int
    connection: "Connection"
    log: Path | None
    process_key: object = _UNUSED
    deadline: float = 0.0


class WorkerPool:
    def __init__(
        self,
        code: CodeTree,
        suite_folder: Path,
        scratch: Scratch,
        variables: Mapping[str, str],
        *,
        always_spawn: bool = False,
        show_output: bool = False,
    ) -> None:
        self._scratch, self._show_output = scratch, show_output
        self._started = 0
        self._environment = {**os.environ, **variables, **code.variables, "TMPDIR": str(scratch.folder)}
        if search_path := os.environ.get("PYTHONPATH"):
            # The workers run in other folders.
            entries = (str(Path(entry).absolute()) for entry in search_path.split(os.pathsep))
            self._environment["PYTHONPATH"] = os.pathsep.join(entries)
        self.imports_once = not always_spawn and self._start_server(code, suite_folder, import_once=True)
        if not self.imports_once and not self._start_server(code, suite_folder, import_once=False):
            raise UserError(f"Cannot start a measuring process: {_tail(self._log_path('server'))}")

    def close(self) -> None:
        self._commands.close()
        self._scratch.stop(self._server)

    def run(self, tasks: Iterable[Task], parallel: int = 1) -> Iterator[tuple[Task, Any]]:
        """Runs tasks in fresh processes, which all end with the last. A crash or a hang fails its own task only."""
        pending = deque(tasks)
        busy: dict[_Worker, Task] = {}
        idle: list[_Worker] = []
        try:
            while pending or busy:
                while pending and len(busy) < parallel:
                    task = pending.popleft()
                    busy[self._assign(task, idle)] = task
                for worker, outcome in self._await_outcomes(busy):
                    task = busy.pop(worker)
                    # A failure may have spoilt the process: CUDA errors are sticky.
                    if isinstance(outcome, Catalog) or outcome.status in BROKEN:
                        self._stop(worker)
                    else:
                        # A skipped case left nothing behind, so any number of them cost no process.
                        worker.process_key = task.process_key if outcome.status == "ok" else worker.process_key
                        idle.append(worker)
                    yield task, outcome
        finally:
            for worker in (*busy, *idle):
                with contextlib.suppress(UserError):
                    self._stop(worker)

    def discover(self) -> Catalog:
        ((_, found),) = self.run([Task(action="discover", timeout=IMPORT_TIMEOUT_S)])
        return (
            found if isinstance(found, Catalog) else Catalog(problems={"": f"reading the suite failed: {found.reason}"})
        )

    def run_one(self, task: Task) -> Measurement:
        outcome: Measurement = dict(self.run([task]))[task]
        return outcome

    def _start_server(self, code: CodeTree, suite_folder: Path, import_once: bool) -> bool:
        """False, with no server left running, when importing crashed it or made it unsafe to fork."""
        self._commands, theirs = Pipe()
        log = self._log_path("server")
        with theirs, log.open("ab") if log else contextlib.nullcontext(2) as output:
            self._server = self._scratch.start(
                [sys.executable, "-P", "-m", _SERVER_MODULE, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=output,
                stderr=output,
                cwd=self._scratch.folder,
                env=self._environment,
            )
        is_ready = False
        try:
            with contextlib.suppress(EOFError, ConnectionError):
                self._commands.send((code, suite_folder, import_once))
                is_ready = self._commands.poll(IMPORT_TIMEOUT_S) and self._commands.recv()
        finally:
            if not is_ready:
                self.close()
        return is_ready

    def _assign(self, task: Task, idle: list[_Worker]) -> _Worker:
        worker = idle.pop() if idle else None
        if worker and (worker.process_key not in (_UNUSED, task.process_key) or worker.connection.poll()):
            self._stop(worker)
            worker = None
        worker = worker or self._fork()
        worker.deadline = time.monotonic() + IMPORT_TIMEOUT_S
        with contextlib.suppress(ConnectionError):  # a dead worker shows when we wait for it
            worker.connection.send(task)
        return worker

    def _await_outcomes(self, busy: Mapping[_Worker, Task]) -> list[tuple[_Worker, Measurement | Catalog]]:
        patience = min(worker.deadline for worker in busy) - time.monotonic()
        ready = wait([worker.connection for worker in busy], min(max(patience, 0), IMPORT_TIMEOUT_S))
        outcomes = []
        for worker, task in busy.items():
            if worker.connection in ready:
                message = self._receive(worker)
                if isinstance(message, Measurement | Catalog):
                    outcomes.append((worker, message))
                else:  # the task has begun, so its own time limit does too
                    worker.deadline = time.monotonic() + task.timeout
            elif time.monotonic() >= worker.deadline:
                outcomes.append((worker, task.timed_out))
        return outcomes

    def _receive(self, worker: _Worker) -> object:
        try:
            return worker.connection.recv()
        except (EOFError, ConnectionError):
            code = self._stop(worker)
            ending = f"exited with code {code}" if code >= 0 else f"was killed ({signal.strsignal(-code)})"
            return Measurement(status="failed", reason=f"its process {ending}. {_tail(worker.log)}".strip())

    def _fork(self) -> _Worker:
        self._started += 1
        log = self._log_path(f"worker-{self._started}")
        ours, theirs = Pipe()
        with theirs:
            return _Worker(self._ask("fork", log, theirs), ours, log)

    def _stop(self, worker: _Worker) -> int:
        if worker.connection.closed:
            return 0
        with worker.connection:
            return self._ask("stop", worker.pid)

    def _ask(self, request: str, argument: object, attachment: "Connection | None" = None) -> int:
        try:
            self._commands.send((request, argument))
            if attachment:
                send_handle(self._commands, attachment.fileno(), self._server.pid)
            return int(self._commands.recv())
        except (EOFError, OSError):
            raise UserError(
                f"The process that starts the measuring ones died. {_tail(self._log_path('server'))}"
            ) from None

    def _log_path(self, name: str) -> Path | None:
        return None if self._show_output else self._scratch.folder / f"{name}.log"


def _tail(log: Path | None) -> str:
    if log is None or not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_CHARACTERS))
        return " ".join(file.read().decode(errors="replace").split())
