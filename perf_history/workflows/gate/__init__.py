"""`gate`: measures a change against its merge base."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from perf_history.analysis.verdicts.cases import CaseVerdict, apply_acceptances
from perf_history.analysis.verdicts.comparison import INCOMPLETE
from perf_history.measure.context import MeasureContext
from perf_history.measure.results import results_of
from perf_history.measure.suites.catalog import Catalog
from perf_history.model.acceptance import TRAILER, Acceptance, gather_acceptances
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project.gate_acceptances import remember_acceptances
from perf_history.project.workspace import Workspace
from perf_history.project.written_diff import written_diffs
from perf_history.results.comparison import ComparisonResult
from perf_history.settings import Options
from perf_history.system.errors import UserError
from perf_history.system.progress import Progress
from perf_history.system.text import as_arguments
from perf_history.workflows.gate.change import GatedChange
from perf_history.workflows.gate.dependencies import HOW_TO_APPLY, caveat, unapplied_edits
from perf_history.workflows.gate.sides import Pairing
from perf_history.workflows.gate.time_limit import TimeLimit
from perf_history.workflows.gate.trial import Trial
from perf_history.workflows.paired_rounds import differing_versions, disturbance_notes

WORKING_TREE = "working tree"
# Gets each pairing that was measured and the verdicts, while the sessions are open.
Examine = Callable[[Sequence[Pairing], Sequence[CaseVerdict]], None]


@dataclass(frozen=True, kw_only=True)
class GateRequest:
    base: str
    head: str | None = None
    selection: Selection
    options: Options
    strict: bool = False
    only_changed: bool = False
    pull_request_text: str = ""
    accept_from: Path | None = None  # where that text came from
    time_limit_s: float | None = None
    # In place of `options.python`, which is for both sides.
    base_python: Path | None = None
    head_python: Path | None = None

    @property
    def pythons(self) -> tuple[Path | None, Path | None]:
        return self.base_python or self.options.python, self.head_python or self.options.python

    def command(self, project: Workspace, context: MeasureContext, *positional: str) -> str:
        flags = {**context.flags(), "-K": self.selection.expression or None, **self.options.flags()}
        flags |= {"--base-python": self.base_python, "--head-python": self.head_python}
        flags |= {
            "--changed": self.only_changed,
            "--strict": self.strict,
            "--accept-from": self.accept_from,
            **project.flags,
        }
        return shlex.join(["perf-history", "gate", *positional, *as_arguments(flags)])


def gate(
    project: Workspace, context: MeasureContext, request: GateRequest, examine: Examine | None = None
) -> ComparisonResult:
    """With `examine`, nothing is stored."""
    limit = TimeLimit(request.time_limit_s, context.progress)
    return limit.run(lambda: _gate(project, replace(context, progress=limit.progress), request, limit, examine))


def _gate(
    project: Workspace, context: MeasureContext, request: GateRequest, limit: TimeLimit, examine: Examine | None
) -> ComparisonResult:
    change = GatedChange(project, context.repository, request.base, request.head, request.pythons)
    base, head, rules = change.base, change.head, change.base_settings.with_options(request.options)
    commits = context.repository.all_commits(change.tip.hash, base.hash)
    acceptances, malformed = gather_acceptances(commits, request.pull_request_text)
    context.progress(Progress(f"{head.short if head else WORKING_TREE} against {base.short} on {context.machine}"))

    pairings: list[Pairing] = []

    def result(
        pairing: Pairing, verdicts: list[CaseVerdict], notes: list[str], problems: list[str]
    ) -> ComparisonResult:
        unapplied = unapplied_edits(change, context.repository, pairing.base, pairing.head)
        versions = differing_versions(pairing.base, pairing.head)
        if unapplied:
            notes = [*notes, f"This change edits dependencies that were not installed for it. {HOW_TO_APPLY}"]
        elif request.pythons[0] != request.pythons[1] and not versions:
            notes = [*notes, "The two interpreters have the same version of every package that they share."]
        return ComparisonResult(
            base=base.hash,
            head=head.hash if head else WORKING_TREE,
            machine=context.machine,
            threshold=rules.limits.threshold,
            cases=verdicts,
            command=request.command(project, context, base.hash[:12], *([head.hash[:12]] if head else [])),
            strict=request.strict,
            reads_acceptances=True,
            notes=[*notes, *disturbance_notes(verdicts), *malformed, *_unused(acceptances, verdicts)],
            problems=problems,
            caveats=[*([caveat(unapplied)] if unapplied else []), *trial.caveats(verdicts)],
            versions=versions,
            left_out=trial.left_out,
            kernel_sources=pairing.rounds.kernel_sources(),
            written_diffs=written_diffs(
                context.repository, base.hash, head.hash if head else None, (one.explanation for one in verdicts)
            ),
        )

    def unfinished(pairing: Pairing, cases: list[CaseId], problem: str) -> ComparisonResult:
        verdicts = [apply_acceptances(one, acceptances) for one in pairing.rounds.judge_so_far(cases)]
        return result(pairing, verdicts, change.notes, [problem])

    def on_start(pairing: Pairing, cases: list[CaseId]) -> None:
        """The first rounds are of every case. Later ones only look at some of them again."""
        pairings.append(pairing)
        limit.result_so_far = limit.result_so_far or partial(unfinished, pairing, cases)

    with context.holding_card() as context, ExitStack() as stack:
        trial = Trial(context, change, rules, request.selection, acceptances, on_start, request.only_changed)
        pairing, verdicts, notes = trial.carry_out(stack)
        before, after = pairing.base_catalog, pairing.head.catalog
        reported = {after.problem_of(one.case) for one in verdicts}
        problems = [problem for problem in after.problems.values() if problem not in reported]
        notes = [*change.notes, *notes, *(change.suite_notes(before, after) if change.suite_edits else ())]
        if change.is_past and not (change.suite_edits or change.runs_bases_suite):
            verdicts = [_unless_the_suite_has_moved_on(one, before, after) for one in verdicts]
            notes, problems = [*notes, *problems], []
        verdicts = [apply_acceptances(one, acceptances) for one in verdicts]
        if examine:
            examine([pairing, *pairings], verdicts)
        elif change.may_be_stored:
            notes += _store(project, context, change, pairing, verdicts)

    if request.accept_from:
        track = context.machine, context.env
        remember_acceptances(project, track, base, change.tip, request.pull_request_text, verdicts)
    if head == base and request.pythons[0] == request.pythons[1]:
        notes.append("The head is the merge base itself, so this compared a commit with itself.")
    notes += [f"On the base, {problem}" for problem in before.problems.values()]
    return result(pairing, verdicts, notes, problems)


def _unless_the_suite_has_moved_on(verdict: CaseVerdict, before: Catalog, after: Catalog) -> CaseVerdict:
    """Two past commits are not to blame for benchmarks that were added or deleted after them."""
    if (
        verdict.verdict in INCOMPLETE
        and not verdict.change
        and before.may_have(verdict.case) != after.may_have(verdict.case)
    ):
        return replace(verdict, verdict="skipped", reason="the suite has gained or lost it since these commits")
    return verdict


def _store(
    project: Workspace, context: MeasureContext, change: GatedChange, pairing: Pairing, verdicts: Sequence[CaseVerdict]
) -> Iterator[str]:
    """Gives a note where it cannot. That a base did not build here is not its result, and `run` would not try again."""
    if not any(one.change for one in verdicts) or not project.can_store():
        return
    unmeasured = {one.case for one in verdicts if one.base_value is None}
    unmeasured |= {case for case, one in pairing.base.measurements.items() if one.status != "ok"}
    try:
        for commit, session, left_out in ((change.base, pairing.base, unmeasured), (change.head, pairing.head, set())):
            if commit:
                rows, benchmarks = results_of(context, session, commit, "gate")
                project.add_results(
                    [row for row in rows if row.status == "skipped" or row.case not in left_out], benchmarks
                )
    except (OSError, UserError) as error:
        yield f"These measurements were not stored. {error}"


def _unused(acceptances: Sequence[Acceptance], verdicts: Sequence[CaseVerdict]) -> Iterator[str]:
    for acceptance in acceptances:
        if not any(verdict.case in acceptance.selection for verdict in verdicts):
            yield f"'{TRAILER}: {acceptance.selection.expression}' selects none of these cases."
