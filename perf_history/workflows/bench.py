"""`bench`: times the working tree and stores nothing."""

from dataclasses import dataclass

from perf_history.measure.session import MeasureContext
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.store.schema import Row
from perf_history.workflows.measuring import choose_cases, holding_device, measure, rows_of


@dataclass(frozen=True)
class BenchResult:
    cases: list[CaseId]
    rows: list[Row]
    problems: list[str]


def list_cases(context: MeasureContext, selection: Selection) -> BenchResult:
    with context.session(None) as session:
        return BenchResult(
            choose_cases(context, selection, session.catalog), [], list(session.catalog.problems.values())
        )


def bench(context: MeasureContext, selection: Selection, rounds: int) -> BenchResult:
    with holding_device(context) as context, context.session(None) as session:
        cases = choose_cases(context, selection, session.catalog)
        measure(session, cases, rounds)
        return BenchResult(cases, rows_of(context, session, None, "run"), list(session.catalog.problems.values()))
