"""The steps that every measuring command shares."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from perf_history.measure import naming
from perf_history.measure.devices import open_device
from perf_history.measure.devices.pool import Cards, given_cards
from perf_history.measure.devices.stand_in import refuse_stand_in
from perf_history.measure.devices.toolchain import python_toolchain
from perf_history.measure.processes.messages import BRIEF_ASV_METHOD, Catalog
from perf_history.measure.record import Record
from perf_history.measure.session import MeasureContext, Session
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project.asv_results import export_to_asv
from perf_history.project.workspace import Workspace
from perf_history.report.progress import stage
from perf_history.report.text import count, note
from perf_history.settings import Settings
from perf_history.store.bundles import create_cache_folder
from perf_history.store.schema import Origin, Row, new_run_id
from perf_history.system import interrupts
from perf_history.system.errors import UserError
from perf_history.system.git import Commit

_REMINDER_SUFFIX = ".unexported"


@dataclass(frozen=True)
class CommitResults:
    """All that is kept of a session. It can be sent to another host."""

    rows: list[Row] = field(default_factory=list)
    kernel_sources: Mapping[str, str] = field(default_factory=dict)
    benchmarks: Sequence[Mapping[str, Any]] = ()  # as asv describes them


def open_context(
    project: Workspace,
    device_kind: str | None,
    machine: str | None,
    show_output: bool = False,
    most_cards: int | None = None,
    wait_s: float | None = None,
) -> MeasureContext:
    device = open_device(device_kind)
    refuse_stand_in(device, project.store.folder, project.settings.results_dir)
    note_unused_matrix(project.settings)
    cards = Cards(given_cards(device, most_cards, note), wait_s, note)
    return MeasureContext(
        project.settings, project.repository(), device, naming.machine_name(device, machine), show_output, cards
    )


def note_unused_matrix(settings: Settings) -> None:
    for name, values in settings.env_matrix.items():
        if len(values) > 1:
            note(f"asv's matrix lists {len(values)} values of {name}; measuring with the first.")


@contextmanager
def holding_device(context: MeasureContext, *, for_timing: bool = True) -> Iterator[MeasureContext]:
    """Gives the context of one card. All its sessions run on that card."""
    with (context.cards or Cards([context.device], None, note)).claim(for_timing=for_timing) as card:
        yield replace(context, device=card, cards=None)


def choose_cases(
    context: MeasureContext, selection: Selection, catalog: Catalog, other_cases: Iterable[CaseId] = ()
) -> list[CaseId]:
    return choose_in_suite(context.settings, selection, catalog, other_cases)


def choose_in_suite(
    settings: Settings, selection: Selection, catalog: Catalog, other_cases: Iterable[CaseId]
) -> list[CaseId]:
    cases = list(dict.fromkeys([*catalog.cases, *other_cases]))
    if catalog.problems:
        # What was asked for may lie in the part that could not be read, which is then the thing to report.
        return [case for case in cases if case in selection]
    if not cases:
        raise UserError(f"{settings.benchmark_dir} holds no benchmarks.")
    return selection.choose(cases)


def prepare(session: Session, cases: Sequence[CaseId], label: str = "") -> None:
    with stage(f"preparing {count(len(cases), 'case')}{label}", len(cases)) as tick:
        session.prepare(cases, tick)


def measure(session: Session, cases: Sequence[CaseId], default_rounds: int, *, show_progress: bool = True) -> None:
    (prepare if show_progress else Session.prepare)(session, cases)
    records = [session.records[case] for case in cases]
    rounds = {record.case: (record.benchmark and record.benchmark.rounds) or default_rounds for record in records}
    most = max(rounds.values(), default=0)
    for done in range(most):
        due = [record.case for record in records if record.status == "ok" and done < rounds[record.case]]
        if due:
            label = f"round {done + 1} of {most}"
            with stage(label, len(due)) if show_progress else nullcontext(lambda: None) as tick:
                session.run_round(due, tick=tick)
    session.measure_matrix_rate()


def rows_of(
    context: MeasureContext, session: Session, commit: Commit | None, origin: Origin, full_suite: bool = False
) -> list[Row]:
    run_id, now = new_run_id(), datetime.now(UTC)
    toolchain = json.dumps({**python_toolchain(), **context.device.toolchain()}, sort_keys=True)
    conditions = context.device.conditions()

    def row(record: Record) -> Row:
        benchmark, facts = record.benchmark, record.facts
        return Row(
            run_id=run_id,
            origin=origin,
            commit=commit.hash if commit else "",
            commit_date=commit.date if commit else None,
            commit_subject=commit.subject if commit else None,
            measured_at=now,
            machine=context.machine,
            env=context.env,
            benchmark=record.case.benchmark,
            params=record.case.params,
            status=record.status,
            reason=record.reason and record.reason.encode(errors="replace").decode(),
            unit=benchmark.unit if benchmark else "",
            value=record.value,
            samples=record.rounds if record.status == "ok" else None,
            calls_per_sample=record.calls_per_sample,
            bytes_moved=facts.bytes_moved if facts else None,
            flops=facts.flops if facts else None,
            ceiling_gbs=session.ceiling_gbs,
            ceiling_tflops=session.ceiling_tflops if facts and facts.flops else None,
            host_cost_s=record.host_cost_s,
            peak_memory_bytes=facts.peak_memory_bytes if facts else None,
            benchmark_version=benchmark.version if benchmark else None,
            method=record.method,
            kernel_hash=record.kernel_hash,
            toolchain=toolchain,
            host=platform.node(),
            card=context.device.card(),
            conditions=json.dumps(facts.conditions if facts else conditions, sort_keys=True),
            disturbance=record.disturbance,
            full_suite=full_suite,
            jsonl_identity=json.dumps(benchmark.jsonl_identity) if benchmark and benchmark.jsonl_identity else None,
        )

    return [row(record) for record in session.records.values() if record.rounds or record.status != "ok"]


def harvest(
    context: MeasureContext, session: Session, commit: Commit, origin: Origin, full_suite: bool = False
) -> CommitResults:
    # Brief rounds compare fairly with each other, but not with the history.
    rows = [row for row in rows_of(context, session, commit, origin, full_suite) if row.method != BRIEF_ASV_METHOD]
    for row in rows:
        # Stored as a failure, it would raise an alert against the commit and not be measured again.
        if row.status == "failed" and session.may_lack_space(row.reason or ""):
            raise UserError(
                f"A disk is full, so {commit.short} was not stored. Make room and run again. "
                f"{CaseId(row.benchmark, row.params)}: {row.reason}"
            )
    records = session.records.values()
    sources = {each.kernel_hash: each.kernel_source for each in records if each.kernel_hash and each.kernel_source}
    return CommitResults(rows, sources, session.catalog.descriptions())


def store_results(project: Workspace, gathered: CommitResults) -> None:
    """Adds one commit's rows to the store and to asv's results."""
    if not gathered.rows:
        return
    first = gathered.rows[0]
    # Until asv has them too. A later run skips a stored commit, so only this tells it of a kill in between.
    reminder = create_cache_folder(project.store.cache) / f"{first.run_id}{_REMINDER_SUFFIX}"
    with interrupts.postponed():
        reminder.write_text(json.dumps([first.commit, first.machine, first.env]))
        for kernel_hash, source in gathered.kernel_sources.items():
            project.store.add_source(kernel_hash, source)
        project.store.add(gathered.rows)
    for problem in export_to_asv(project, [first.commit], first.machine, first.env, gathered.benchmarks):
        note(problem)
    reminder.unlink(missing_ok=True)


def finish_exports(project: Workspace, benchmarks: Sequence[Mapping[str, Any]]) -> None:
    """Hands asv what earlier commands stored just before they were killed."""
    for reminder in project.store.cache.glob(f"*{_REMINDER_SUFFIX}"):
        try:
            commit, machine, env = json.loads(reminder.read_text())
        except (FileNotFoundError, ValueError):
            pass  # its writer has finished meanwhile, or died before it stored anything
        else:
            for problem in export_to_asv(project, [commit], machine, env, benchmarks):
                note(problem)
        reminder.unlink(missing_ok=True)


def can_store(project: Workspace) -> bool:
    """For commands whose answer does not depend on the store, and so must not be lost to it. Says what is wrong."""
    try:
        project.store.check_writable()
        project.store.commits()  # meets any file of a newer format
    except UserError as error:
        note(f"These measurements are not stored. {error}")
        return False
    for problem in project.store.problems:
        note(problem)
    return True


def store_session(
    project: Workspace,
    context: MeasureContext,
    session: Session,
    commit: Commit,
    origin: Origin,
    full_suite: bool = False,
) -> list[Row]:
    gathered = harvest(context, session, commit, origin, full_suite)
    store_results(project, gathered)
    return gathered.rows


def broken(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.status in ("failed", "wrong")]
