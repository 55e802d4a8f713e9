"""`gate`: measures a change against its merge base."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from perf_history.analysis.verdicts.cases import CaseVerdict, apply_acceptances
from perf_history.measure.context import MeasureContext
from perf_history.measure.results import results_of
from perf_history.measure.session import Session
from perf_history.measure.suites.catalog import Catalog
from perf_history.model.acceptance import TRAILER, Acceptance, gather_acceptances
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project.workspace import Workspace
from perf_history.results.comparison import ComparisonResult
from perf_history.settings import MAX_CONFIG_BYTES, Options, Settings, parse_settings
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.system.git import Repository
from perf_history.system.progress import Progress
from perf_history.system.text import as_arguments, limited_text
from perf_history.workflows.paired_rounds import PairedRounds, disturbance_notes, with_second_opinion

WORKING_TREE = "working tree"


@dataclass(frozen=True, kw_only=True)
class GateRequest:
    base: str
    head: str | None = None
    selection: Selection
    options: Options
    strict: bool = False
    pull_request_text: str = ""

    def command(self, project: Workspace, context: MeasureContext, *positional: str) -> str:
        flags = {"--device": context.device.kind, "-K": self.selection.expression or None, **self.options.flags()}
        return shlex.join(
            ["perf-history", "gate", *positional, *as_arguments({**flags, "--strict": self.strict, **project.flags})]
        )


def gate(project: Workspace, context: MeasureContext, request: GateRequest) -> ComparisonResult:
    repository = context.repository
    tip = repository.resolve(request.head or "HEAD")
    head = tip if request.head or not repository.has_changes() else None
    base = _merge_base(repository, request.base, tip)
    base_settings, notes = _settings_at(base, context)
    # The base's rules, so that a change cannot loosen the gate that judges it.
    rules = base_settings.with_options(request.options)
    acceptances, malformed = gather_acceptances(repository.all_commits(tip.hash, base.hash), request.pull_request_text)
    brings_suite = head is not None and _is_elsewhere_with_another_suite(head, base, context)
    suite_changed = brings_suite or _suite_differs_from(base, base_settings, context)
    context.progress(Progress(f"{head.short if head else WORKING_TREE} against {base.short} on {context.machine}"))

    with context.holding_card() as context, ExitStack() as stack:

        def import_sides() -> tuple[Session, Session, Session | None]:
            """The base and the head with the head's suite, and the base with its own where that differs."""
            after = stack.enter_context(context.session(head.hash if head else None, own_suite=brings_suite))
            base_context = replace(context, settings=replace(base_settings, benchmark_dir=after.suite_folder))
            before = stack.enter_context(base_context.session(base.hash))
            if not suite_changed or repository.file_at(base, base_settings.benchmark_dir / "__init__.py") is None:
                return before, after, None
            own_context = replace(context, settings=base_settings)
            return before, after, stack.enter_context(own_context.session(base.hash, own_suite=True))

        def judge_afresh(cases: list[CaseId]) -> list[CaseVerdict]:
            before, after, fallback = import_sides()
            return PairedRounds(before, after, rules, brief=True, fallback=fallback).judge(cases)

        base_session, head_session, own = import_sides()
        if own:
            notes += _suite_changes(own.catalog, head_session.catalog)
        cases = head_session.catalog.choose(request.selection, (own or base_session).catalog.cases)
        paired = PairedRounds(base_session, head_session, rules, brief=True, fallback=own)
        verdicts = with_second_opinion(paired.judge(cases), context, judge_afresh)
        # An edited suite is not yet the branch's, and its numbers would pass for the base's newest.
        if not suite_changed and project.can_store():
            for commit, session in ((base, base_session), (head, head_session)):
                if commit:
                    session.measure_matrix_rate()
                    project.add_results(*results_of(context, session, commit, "gate"))

    if head == base:
        notes.append("The head is the merge base itself, so this compared a commit with itself.")
    notes += [f"On the base, {problem}" for problem in (own or base_session).catalog.problems.values()]
    reported = {head_session.catalog.problem_of(case) for case in cases}
    verdicts = [apply_acceptances(verdict, acceptances) for verdict in verdicts]
    return ComparisonResult(
        base=base.hash,
        head=head.hash if head else WORKING_TREE,
        machine=context.machine,
        threshold=rules.limits.threshold,
        cases=verdicts,
        command=request.command(project, context, base.hash[:12], *([head.hash[:12]] if head else [])),
        strict=request.strict,
        notes=[*notes, *disturbance_notes(verdicts), *malformed, *_unused(acceptances, verdicts)],
        problems=[problem for problem in head_session.catalog.problems.values() if problem not in reported],
        kernel_sources=paired.kernel_sources(),
    )


def _merge_base(repository: Repository, base_name: str, tip: Commit) -> Commit:
    if repository.is_shallow():
        named = repository.find(base_name)
        if named is None or repository.merge_base(named, tip) is None:
            raise UserError(
                f"This clone is shallow and lacks the merge base with {base_name}. Run "
                "`git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or clone with full history."
            )
    if base := repository.merge_base(repository.resolve(base_name), tip):
        return base
    raise UserError(f"{base_name} and {tip.short} have no commit in common.")


def _settings_at(base: Commit, context: MeasureContext) -> tuple[Settings, list[str]]:
    current = context.settings
    content = context.repository.file_at(base, current.path)
    if content is None:
        return current, []
    try:
        label = f"{current.path.name} at {base.short}"
        earlier = parse_settings(limited_text(content, MAX_CONFIG_BYTES, label), current.path, label)
    except UserError as error:
        return current, [f"The change's own settings apply, because the base's cannot be read. {error}"]
    changed = any(getattr(earlier, name) != getattr(current, name) for name in ("limits", "fail_on", "gate_budget_s"))
    notes = ["This change edits the gate's limits. The base's apply until it is merged."] if changed else []
    # Both sides run in the same environment, and a base that names no roots may be older than the setting.
    same = replace(earlier, env_matrix=current.env_matrix, source_roots=earlier.source_roots or current.source_roots)
    return same, notes


def _suite_differs_from(base: Commit, base_settings: Settings, context: MeasureContext) -> bool:
    repository, folder = context.repository, context.settings.benchmark_dir
    if not folder.is_relative_to(repository.root):
        return False
    edited = repository.text("diff", "--name-only", base.hash, "--", str(folder))
    return bool(edited) or repository.has_changes(folder) or base_settings.benchmark_dir != folder


def _is_elsewhere_with_another_suite(head: Commit, base: Commit, context: MeasureContext) -> bool:
    """For a branch that edits the suite and is not checked out, the working tree's suite is not the one to run."""
    repository, folder = context.repository, context.settings.benchmark_dir
    if repository.file_at(head, folder / "__init__.py") is None:
        return False
    is_checked_out = repository.merge_base(head, repository.resolve("HEAD")) == head
    return not is_checked_out and bool(repository.text("diff", "--name-only", base.hash, head.hash, "--", str(folder)))


def _suite_changes(before: Catalog, after: Catalog) -> Iterator[str]:
    versions = {description["name"]: description["version"] for description in after.descriptions()}
    for description in before.descriptions():
        name = description["name"]
        if name in versions and versions[name] != description["version"]:
            yield f"This change edits the benchmark {name}."
        elif name not in versions and not after.problems:
            yield f"This change deletes the benchmark {name}."


def _unused(acceptances: Sequence[Acceptance], verdicts: Sequence[CaseVerdict]) -> Iterator[str]:
    for acceptance in acceptances:
        if not any(verdict.case in acceptance.selection for verdict in verdicts):
            yield f"'{TRAILER}: {acceptance.selection.expression}' selects none of these cases."
