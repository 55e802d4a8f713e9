"""`bench`: times the working tree and stores nothing."""

from contextlib import nullcontext

from perf_history.measure.context import MeasureContext
from perf_history.measure.results import rows_of
from perf_history.model.selection import Selection
from perf_history.results.measurements import BenchResult


def bench(context: MeasureContext, selection: Selection, rounds: int, *, list_only: bool = False) -> BenchResult:
    with nullcontext(context) if list_only else context.holding_card() as context, context.session(None) as session:
        cases = session.catalog.choose(selection)
        if not list_only:
            session.measure(cases, rounds)
        problems = list(session.catalog.problems.values())
        return BenchResult(
            machine=context.machine,
            rows=rows_of(context, session),
            problems=problems,
            listed=cases if list_only else (),
        )
