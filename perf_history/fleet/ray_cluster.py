"""Carries out jobs on a Ray cluster. Ray places them, and runs them again when it loses a worker."""

import logging
import os
import signal
import socket
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from perf_history.fleet import ray_tasks
from perf_history.fleet.jobs import Answer, Finished, Job, SuiteListing, carry_out
from perf_history.measure import naming
from perf_history.measure.checkout import bundle
from perf_history.measure.context import DeviceOptions, MeasureContext
from perf_history.measure.devices import DEVICE_VARIABLE
from perf_history.measure.devices.pool import DEFAULT_WAIT_S
from perf_history.measure.results import CommitResults
from perf_history.project.workspace import Workspace
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError, suggestion
from perf_history.system.progress import LOG, Progress, ProgressCallback
from perf_history.system.text import count

try:
    import ray
except ImportError:
    raise UserError("--ray needs Ray. Install perf-history with its extra `ray`, here and on every node.") from None

# Ray's name for each kind of device, in order of preference.
_RESOURCES = {"npu": "NPU", "cuda": "GPU", "cpu": "CPU"}
_NODE_LABEL = "ray.io/node-id"
_RETRIES = 3
_CONNECT_TIMEOUT_S = 10
_POLL_S = 1


@contextmanager
def ray_fleet(
    project: Workspace, address: str, labels: Sequence[str], options: DeviceOptions, progress: ProgressCallback
) -> Iterator["RayFleet"]:
    """Each label is KEY=VALUE."""
    wanted = dict(map(_parse_label, labels))
    kind = options.device or os.environ.get(DEVICE_VARIABLE) or None
    if kind is not None and kind not in _RESOURCES:
        raise UserError(f"perf-history cannot time a device {kind!r}. {suggestion(kind, _RESOURCES)}")
    naming.note_unused_matrix(project.settings)
    # Ray prints its events, and stdout is the result's.
    with redirect_stdout(sys.stderr):
        _connect(address, options.verbose)
        try:
            yield RayFleet(project, replace(options, device=kind), wanted, progress)
        finally:
            ray.shutdown()


class RayFleet:
    def __init__(
        self, project: Workspace, options: DeviceOptions, labels: dict[str, str], progress: ProgressCallback
    ) -> None:
        self._settings, self._repository = project.settings, project.repository()
        self._labels, self._progress = labels, progress
        self._other_models: set[str] = set()  # node ids
        self._model = ""
        self.local_context: MeasureContext | None = None
        kind = options.device or next((kind for kind, name in _RESOURCES.items() if self._amounts(name)), "cpu")
        self._wait_s = DEFAULT_WAIT_S if options.wait is None else options.wait
        threads = os.environ.get(ray_tasks.THREADS_VARIABLE)
        self._options = ray_tasks.WorkerOptions(replace(options, device=kind), threads)
        self._resource, self._amount = _RESOURCES[kind], 1.0
        self._await_node()
        if kind == "cpu":
            # A whole node, of the commonest size: a neighbour on other cores would share the memory's bandwidth.
            self._amount = max(statistics.multimode(self._amounts("CPU")))

    def list_suite(self, commit: Commit) -> SuiteListing:
        self._model, found = self._answer("read the suite", ray_tasks.list_suite, self._ship([commit]), commit)
        return SuiteListing(found.machine, found.catalog, found.toolchain)

    def call(self, task: Callable[[MeasureContext], Answer], commits: Sequence[Commit]) -> Answer:
        shipped = self._ship(commits)
        while True:
            answer: Answer | ray_tasks.OtherModel = self._answer("measure", ray_tasks.call, shipped, self._model, task)
            if not isinstance(answer, ray_tasks.OtherModel):
                return answer
            self._leave_out(answer)

    def carry_out(self, jobs: Sequence[Job], *, on_one_card: bool = False) -> Iterator[Finished]:
        if not jobs:
            return
        self._progress(Progress(f"Measuring {count(len(jobs), 'commit')} on {self._model} through Ray"))
        shipped = self._ship([job.commit for job in jobs])
        batches = [jobs] if on_one_card else [[job] for job in jobs]

        def submit(batch: Sequence[Job]) -> Any:
            return self._submit(ray_tasks.call, shipped, self._model, lambda on: [carry_out(on, job) for job in batch])

        tasks = {submit(batch): batch for batch in batches}
        has_raised: set[Commit] = set()
        while tasks:
            task = self._first_to_end(list(tasks))
            batch = tasks.pop(task)
            outcome = self._outcome(task, batch, has_raised)
            if outcome is None:
                tasks[submit(batch)] = batch
            for finished in outcome or ():
                self._progress(Progress(finished.job.title))
                yield finished

    def _answer(self, purpose: str, function: Callable[..., object], *arguments: object) -> Any:
        try:
            return ray.get(self._first_to_end([self._submit(function, *arguments)]))
        except ray.exceptions.RayError as error:
            raise UserError(f"A Ray worker could not {purpose}: {_cause(error)}") from None

    def _outcome(self, task: Any, batch: Sequence[Job], has_raised: set[Commit]) -> list[Finished] | None:
        """None when the batch should go to Ray again."""
        try:
            outcome: list[Finished] | ray_tasks.OtherModel = ray.get(task)
        except ray.exceptions.RayError as error:
            # On a node that is going down, a task may outlive its measuring processes and raise. Ray's own
            # `retry_exceptions` would cover that, but prints a traceback for each try.
            if isinstance(error, ray.exceptions.RayTaskError) and batch[0].commit not in has_raised:
                has_raised.add(batch[0].commit)
                return None
            why = f"not measured, and left for the next run: {_cause(error)}"
            return [
                Finished(job, CommitResults(), problems=[f"{job.commit.short}: {why}"], is_lost=True) for job in batch
            ]
        if not isinstance(outcome, ray_tasks.OtherModel):
            return outcome
        self._leave_out(outcome)
        return None

    def _leave_out(self, refusal: ray_tasks.OtherModel) -> None:
        if refusal.node not in self._other_models:
            LOG.warning(f"Leaving out a node with {refusal.model}. --ray-label chooses among models.")
        self._other_models.add(refusal.node)

    def _ship(self, commits: Sequence[Commit]) -> Any:
        return ray.put(bundle.pack(self._settings, self._repository, [commit.hash for commit in commits]))

    def _submit(self, function: Callable[..., object], *arguments: object) -> Any:
        # A process keeps the first card that it opened, so a card's task gets a new one.
        needs: dict[str, dict[str, Any]] = {
            "CPU": {"num_cpus": self._amount},
            "GPU": {"num_cpus": 0, "num_gpus": 1, "max_calls": 1},
            "NPU": {"num_cpus": 0, "resources": {"NPU": 1}, "max_calls": 1},
        }
        elsewhere = {_NODE_LABEL: f"!in({','.join(self._other_models)})"} if self._other_models else {}
        remote = ray.remote(**needs[self._resource], max_retries=_RETRIES)(function)
        return remote.options(label_selector={**self._labels, **elsewhere}).remote(self._options, *arguments)

    def _first_to_end(self, tasks: list[Any]) -> Any:
        while not (ended := ray.wait(tasks, timeout=_POLL_S)[0]):
            self._await_node()
        return ended[0]

    def _await_node(self) -> None:
        """Ray itself would wait for ever."""
        wanted = ", ".join([f"{self._amount:g} {self._resource}", *map("=".join, self._labels.items())])
        start = None
        while not any(amount >= self._amount for amount in self._amounts(self._resource)):
            if start is None:
                start = time.monotonic()
                LOG.info(f"Waiting up to {self._wait_s:g} s for a Ray node with {wanted}")
            if time.monotonic() - start >= self._wait_s:
                raise UserError(f"The Ray cluster has no node with {wanted}. Add one and run again.")
            time.sleep(_POLL_S)

    def _amounts(self, resource: str) -> list[float]:
        """For each usable node that has the resource, how much."""
        nodes = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in self._other_models]
        chosen = [node["Resources"] for node in nodes if self._labels.items() <= node["Labels"].items()]
        return [resources[resource] for resources in chosen if resources.get(resource)]


def _cause(error: Exception) -> str:
    """Without the worker's traceback."""
    cause = getattr(error, "cause", None) or error
    text = (str(cause).strip().splitlines() or [type(cause).__name__])[-1]
    return f"{text}. Is this release of perf-history installed there?" if "No module named" in text else text


def _parse_label(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise UserError(f"--ray-label {text!r}: write KEY=VALUE, as in ray.io/accelerator-type=H100.")
    return key, value


def _connect(address: str, show_output: bool) -> None:
    terminate = signal.getsignal(signal.SIGTERM)
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, log_to_driver=show_output, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        raise UserError(f"Cannot reach a Ray cluster at {address!r}: {_cause(error)}") from None
    finally:
        # Ray puts its own in place.
        signal.signal(signal.SIGTERM, terminate)


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.scheme not in ("", "ray") or not parts.hostname or not parts.port:
        raise ValueError("write HOST:PORT, ray://HOST:PORT or auto.")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
