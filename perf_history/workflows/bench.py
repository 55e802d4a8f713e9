"""`bench`: times the working tree and stores nothing. It can refresh a baseline file, or be judged against one."""

import shlex
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from perf_history.formats.baseline import Baseline
from perf_history.measure import peer_rounds
from perf_history.measure.context import MeasureContext
from perf_history.measure.results import rows_of
from perf_history.model.collectors import CommandCollector
from perf_history.model.selection import Selection
from perf_history.project.workspace import Workspace
from perf_history.results.measurements import BenchResult
from perf_history.settings import Options
from perf_history.system.errors import UserError
from perf_history.system.progress import LOG
from perf_history.system.text import as_arguments, count
from perf_history.workflows.compare import against_baseline, baseline_side


@dataclass(frozen=True, kw_only=True)
class BenchRequest:
    selection: Selection
    options: Options
    list_only: bool = False
    save: Path | None = None
    baseline: Path | None = None
    strict: bool = False
    peers: bool = True

    def command(self, project: Workspace, context: MeasureContext) -> str:
        flags = {"--baseline": self.baseline, "--strict": self.strict, **context.flags()}
        flags["-K"] = self.selection.expression or None
        return shlex.join(["perf-history", "bench", *as_arguments(flags | self.options.flags() | dict(project.flags))])


def bench(project: Workspace, context: MeasureContext, request: BenchRequest) -> BenchResult:
    list_only, selection = request.list_only, request.selection
    if list_only and (request.save or request.baseline):
        raise UserError("--list times nothing, so there is nothing to save or to judge.")
    if request.strict and not request.baseline:
        raise UserError("--strict judges the times against a baseline. Name its file with --baseline.")
    collector = project.settings.collector
    # Before minutes of measuring, not after.
    sheet = collector.sheet if isinstance(collector, CommandCollector) else None
    base = baseline_side(request.baseline, context.machine, sheet) if request.baseline else None
    saved = Baseline(request.save) if request.save else None
    rounds = request.options.rounds or (project.settings.rounds if base or saved else 1)

    # To name its cases, a test or a command has to run.
    uses_card = not list_only or collector
    with context.holding_card() if uses_card else nullcontext(context) as context, context.session(None) as session:
        cases = session.catalog.choose(selection)
        if not list_only:
            # A baseline holds our own times, and judges nothing else.
            peer_rounds.measure(session, cases, rounds, with_peers=request.peers and not (base or saved))
        problems, rows = list(session.catalog.problems.values()), rows_of(context, session)

    if saved:
        # A test that is skipped does not get to name its cases, which then look deleted.
        hides_cases = problems or (collector and any(row.status == "skipped" for row in rows))
        written = saved.refresh(rows, context.machine, is_whole_suite=selection.selects_everything and not hides_cases)
        if written:
            LOG.info(f"Saved {count(written, 'value')} to {request.save}.")
        else:
            problems.append(f"No case gave a value, so nothing was saved to {request.save}.")
    command = request.command(project, context)
    comparison = (
        against_baseline(project, base, rows, selection, command, problems, strict=request.strict) if base else None
    )
    return BenchResult(
        machine=context.machine,
        rows=rows,
        problems=problems,
        listed=cases if list_only else (),
        comparison=comparison,
    )
