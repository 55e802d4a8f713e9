"""What runs on a Ray worker."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from perf_history.fleet.jobs import Finished, Job, SuiteListing, carry_out
from perf_history.measure import naming
from perf_history.measure.checkout.bundle import SourceBundle
from perf_history.measure.devices import open_device
from perf_history.measure.devices.pool import Cards
from perf_history.measure.devices.stand_in import refuse_stand_in
from perf_history.measure.processes.scratch import open_scratch
from perf_history.measure.session import MeasureContext
from perf_history.report.text import note
from perf_history.system.git import Commit
from perf_history.workflows.measuring import holding_device

THREADS_VARIABLE = "OMP_NUM_THREADS"


@dataclass(frozen=True)
class WorkerOptions:
    device_kind: str
    machine: str | None
    show_output: bool
    wait_s: float
    threads: str | None  # the sender's `THREADS_VARIABLE`


@dataclass(frozen=True)
class OtherModel:
    """A node's refusal of jobs that are for another model of device."""

    node: str
    model: str


def list_suite(options: WorkerOptions, bundle: SourceBundle, commit: Commit) -> tuple[str, SuiteListing]:
    """Gives the device's model too."""
    with _context(options, bundle, for_timing=False) as context, context.session(commit.hash) as session:
        return context.device.model(), SuiteListing(context.machine, session.catalog)


def measure(
    options: WorkerOptions, bundle: SourceBundle, model: str, jobs: Sequence[Job]
) -> list[Finished] | OtherModel:
    import ray

    _set_threads(options)
    if (ours := open_device(options.device_kind).model()) != model:
        return OtherModel(ray.get_runtime_context().get_node_id(), ours)
    with _context(options, bundle, for_timing=True) as context:
        return [carry_out(context, job) for job in jobs]


@contextmanager
def _context(options: WorkerOptions, bundle: SourceBundle, *, for_timing: bool) -> Iterator[MeasureContext]:
    _set_threads(options)
    # Ray has hidden all cards but this task's.
    device = open_device(options.device_kind)
    refuse_stand_in(device, bundle.settings.store, bundle.settings.results_dir)
    machine, cards = naming.machine_name(device, options.machine), Cards([device], options.wait_s, note)
    with open_scratch() as scratch:
        settings, repository = bundle.unpack(scratch.folder / "bundle")
        context = MeasureContext(settings, repository, device, machine, options.show_output, cards)
        with holding_device(context, for_timing=for_timing) as held:
            yield held


def _set_threads(options: WorkerOptions) -> None:
    """Ray sets the variable to the task's cores, which would time a CPU by another method than a local run does."""
    os.environ.pop(THREADS_VARIABLE, None)
    if options.threads:
        os.environ[THREADS_VARIABLE] = options.threads
