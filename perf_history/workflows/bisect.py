"""`bisect`: finds the commit between two others at which a case changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.analysis.verdicts.comparison import INCOMPLETE
from perf_history.measure.context import MeasureContext
from perf_history.measure.results import results_of
from perf_history.measure.session import Session
from perf_history.model.limits import LimitRules
from perf_history.model.selection import Selection, expression_for
from perf_history.model.units import format_change
from perf_history.project.workspace import Workspace
from perf_history.results.comparison import BisectResult
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.system.progress import LOG, Progress
from perf_history.workflows.paired_rounds import PairedRounds

_MOVED = ("slower", "faster")


def bisect(
    project: Workspace, context: MeasureContext, good_name: str, bad_name: str, selection: Selection
) -> BisectResult:
    # Only a change of the value is followed.
    repository, context = context.repository, replace(context, settings=replace(context.settings, fail_on=()))
    good, bad = repository.resolve(good_name), repository.resolve(bad_name)
    if good == bad or repository.merge_base(good, bad) != good:
        raise UserError(f"{good_name} must be an ancestor of {bad_name}: name the older commit first.")
    commits = [good, *repository.first_parent_history(bad.hash, good.hash)]
    stores = project.can_store()

    def keep(session: Session, commit: Commit) -> None:
        try:
            if stores:
                project.add_results(*results_of(context, session, commit, "bisect"))
        except (OSError, UserError) as error:
            LOG.warning(f"These measurements were not stored. {error}")

    with context.holding_card() as context, context.session(good.hash) as anchor:
        context.progress(Progress(f"{bad.short} against {good.short}"))
        with context.session(bad.hash) as far:
            cases = far.catalog.choose(selection, anchor.catalog.cases)
            verdicts = PairedRounds(anchor, far, context.settings, brief=False).judge(cases)
            keep(anchor, good)
            keep(far, bad)
        overall = _clearest_change(verdicts)
        if overall is None:
            return _no_change(verdicts)
        if len(commits) == 2:
            return _found(bad, overall, [])
        return _Search(keep, replace(context, wanted=expression_for(overall.case)), anchor, overall).run(commits)


def _clearest_change(verdicts: Sequence[CaseVerdict]) -> CaseVerdict | None:
    """The largest slowdown; else a case that stopped running; else the largest gain."""
    ran_at_first = [verdict for verdict in verdicts if verdict.base_value is not None]
    for kinds in (("slower",), INCOMPLETE, ("faster",)):
        if changed := [verdict for verdict in ran_at_first if verdict.verdict in kinds]:
            return max(changed, key=lambda verdict: abs(math.log(verdict.slowdown or 1)))
    return None


def _no_change(verdicts: Sequence[CaseVerdict]) -> BisectResult:
    if doubtful := [verdict for verdict in verdicts if verdict.verdict == "undecided"]:
        worst = max(doubtful, key=lambda verdict: verdict.slowdown or 1)
        return BisectResult(
            f"Could not decide whether anything changed: {worst.case} is too noisy. Try a larger --budget.",
            evidence=worst,
            is_decided=False,
        )
    if any(verdict.verdict == "same" for verdict in verdicts):
        return BisectResult("There is no change between these commits.")
    reason = f" {verdicts[0].case}: {verdicts[0].reason}" if verdicts else ""
    return BisectResult(f"No selected case runs at both commits.{reason}", is_complete=False, is_decided=False)


def _found(commit: Commit, evidence: CaseVerdict, skipped: Sequence[Commit]) -> BisectResult:
    size = f" ({format_change(evidence.change.ratio)})" if evidence.change and evidence.change.ratio else ""
    conclusion = f"{evidence.case} is {evidence.verdict}{size} from {commit.short} on: {evidence.reason}"
    return BisectResult(conclusion, commit, evidence, [commit], skipped)


@dataclass
class _Search:
    """Each probe alternates with the good commit, so a machine that drifts during the search does not mislead it."""

    keep: Callable[[Session, Commit], None]
    context: MeasureContext
    anchor: Session
    overall: CaseVerdict
    skipped: list[Commit] = field(default_factory=list)

    def run(self, commits: Sequence[Commit]) -> BisectResult:
        last_good, first_bad = 0, len(commits) - 1
        while untried := [index for index in range(last_good + 1, first_bad) if commits[index] not in self.skipped]:
            middle = (last_good + first_bad) / 2
            probe = min(untried, key=lambda index: abs(index - middle))
            is_changed = self._is_changed_at(commits[probe])
            if is_changed is None:
                self.skipped.append(commits[probe])
            elif is_changed:
                first_bad = probe
            else:
                last_good = probe
        return self._conclude(commits[last_good], commits[last_good + 1 : first_bad + 1])

    def _conclude(self, before: Commit, candidates: Sequence[Commit]) -> BisectResult:
        """Measures across the step that the search arrived at: one wrong turn must not blame a bystander."""
        after, case = candidates[-1], self.overall.case
        self.context.progress(Progress(f"{after.short} against {before.short}, to confirm"))
        with self.context.session(before.hash) as session:
            step = self._against(session, after, self.context.settings.limits)
            self.keep(session, before)
        if step.verdict != self.overall.verdict and not {step.verdict, self.overall.verdict}.issubset(INCOMPLETE):
            conclusion = (
                f"Could not decide on one commit. {case} is {self.overall.verdict} over the range, but the search "
                f"ended at {after.short}, where it is '{step.verdict}'. The change is spread over several commits, "
                "or too small for this machine's noise."
            )
            return BisectResult(conclusion, evidence=self.overall, skipped=self.skipped, is_decided=False)
        if len(candidates) > 1:
            names = ", ".join(commit.short for commit in candidates)
            conclusion = f"Could not decide between {names}: {case} became {step.verdict}, and only the last runs."
            return BisectResult(conclusion, None, step, candidates, self.skipped, is_complete=False, is_decided=False)
        return _found(after, step, self.skipped)

    def _is_changed_at(self, commit: Commit) -> bool | None:
        """None for a commit that does not run."""
        self.context.progress(Progress(f"{commit.short} {commit.subject}"))
        rules, whole = self.context.settings.limits, self.overall.slowdown
        if whole:
            # The question is which end this commit is nearer to.
            halfway = math.expm1(abs(math.log(whole)) / 2)
            rules = replace(rules, threshold=halfway, min_delta_us=0.0, overrides=())
        verdict = self._against(self.anchor, commit, rules)
        if self.overall.verdict not in _MOVED:
            return verdict.verdict in INCOMPLETE
        if verdict.change is None:
            self.context.progress(Progress(f"  skipped: {verdict.reason}"))
            return None
        if whole and verdict.slowdown:
            return math.log(verdict.slowdown) / math.log(whole) > 0.5
        return verdict.verdict == self.overall.verdict

    def _against(self, base: Session, commit: Commit, rules: LimitRules) -> CaseVerdict:
        with self.context.session(commit.hash) as session:
            (verdict,) = PairedRounds(base, session, replace(self.context.settings, limits=rules), brief=False).judge(
                [self.overall.case]
            )
            self.keep(session, commit)
        return verdict
