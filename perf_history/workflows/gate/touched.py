"""`gate --changed`: finds the cases that a change cannot have touched. Any doubt counts against leaving one out."""

from collections.abc import Sequence

from perf_history.measure.session import Session
from perf_history.model.case import CaseId
from perf_history.model.measurement import Measurement
from perf_history.system.git import Repository
from perf_history.workflows.gate.change import GatedChange
from perf_history.workflows.gate.changed_files import ChangedFiles
from perf_history.workflows.gate.reach import CannotTellError, reached_cases
from perf_history.workflows.paired_rounds import differing_versions


def untouched_cases(
    change: GatedChange, repository: Repository, base: Session, head: Session, cases: Sequence[CaseId]
) -> set[CaseId]:
    if not change.runs_bases_suite:
        raise CannotTellError("the two sides do not have the same suite")
    if base.python.program != head.python.program or differing_versions(base, head):
        raise CannotTellError("the two sides do not have the same environment")
    try:
        files = ChangedFiles(change, repository)
        files.refuse_edits_beyond_imports()
        shared = [case for case in cases if case in base.catalog.cases and case in head.catalog.cases]
        before, after = base.survey(shared, " of the base"), head.survey(shared, " of the head")
        seen = {
            case: files.seen_in(head.catalog.cases[case].benchmark.location[0], before[case], after[case])
            for case in before.keys() & after.keys()
        }
        if not seen:
            raise CannotTellError(
                "it can follow only the cases of kernel suites and pytest tests that run on both sides"
            )
        reached = reached_cases(seen, files.sides, files.edited, files.in_suite)
    except RecursionError:
        raise CannotTellError("a Python file is nested too deeply to be read") from None
    return {case for case in seen.keys() - reached if _code_of(before[case]) == _code_of(after[case])}


def _code_of(surveyed: Measurement) -> object:
    return surveyed.kernel_hash, [one.facts for one in surveyed.generated or ()]
