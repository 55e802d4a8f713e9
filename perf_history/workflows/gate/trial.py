"""Measures a change in each of the ways that it takes to compare its cases."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from perf_history.analysis.verdicts.cases import CaseVerdict, held_to_base
from perf_history.measure.checkout.build import has_build_steps
from perf_history.measure.context import MeasureContext
from perf_history.measure.suites.catalog import Catalog
from perf_history.model.acceptance import Acceptance
from perf_history.model.case import CaseId
from perf_history.model.collectors import PytestCollector
from perf_history.model.selection import Selection
from perf_history.settings import Settings
from perf_history.system.progress import Progress
from perf_history.system.text import count
from perf_history.workflows.gate.change import GatedChange
from perf_history.workflows.gate.changed_files import ChangedFiles
from perf_history.workflows.gate.edited_tests import EditedTests
from perf_history.workflows.gate.reach import CannotTellError
from perf_history.workflows.gate.sides import Pairing, Sides
from perf_history.workflows.gate.touched import untouched_cases
from perf_history.workflows.paired_rounds import with_second_opinion


@dataclass
class Trial:
    context: MeasureContext
    change: GatedChange
    rules: Settings
    selection: Selection
    acceptances: Sequence[Acceptance]
    on_start: Callable[[Pairing, list[CaseId]], None]  # of each pairing's rounds
    only_changed: bool = False
    # What came of that.
    left_out: int = 0
    why_all: str | None = None
    # Those whose own test or program the change edits.
    _edited: set[CaseId] = field(default_factory=set)

    def carry_out(self, stack: ExitStack) -> tuple[Pairing, list[CaseVerdict], list[str]]:
        """The sessions of the pairing stay open on `stack`. The last item holds notes for the report."""
        change, notes = self.change, []
        sides = stack.enter_context(Sides(self.context, change, self.rules))
        pairing, verdicts = self._measure(sides)
        fails_on_head = pairing.head.catalog.problems or any(one.verdict in ("failed", "missing") for one in verdicts)
        if change.alters_matrix and fails_on_head:
            stack.close()
            self.context.progress(Progress("Measuring both sides with the change's matrix too"))
            notes.append("Some cases do not run with the base's matrix, so both sides also ran with the change's.")
            self.rules = replace(self.rules, env_matrix=change.head_settings.env_matrix)
            sides, by_base = stack.enter_context(Sides(self.context, change, self.rules)), verdicts
            pairing, verdicts = self._measure(sides)
            verdicts = held_to_base(verdicts, by_base, "the base's matrix")
        notes += sides.notes
        notes += [f"--changed left no case out, because {self.why_all}."] * bool(self.why_all)

        by_case = {one.case: one for one in verdicts}
        if rebuilt := self._with_heads_build(self._only_on_head(verdicts, pairing)):
            names = ", ".join(change.altered_build_settings)
            notes.append(f"The base runs {count(len(rebuilt), 'case')} only with the change's {names}, which it got.")
            by_case |= {one.case: one for one in rebuilt}
        new = self._only_on_head([one for one in by_case.values() if one.verdict == "new"], pairing)
        for case in self._needing_ignored_files(new):
            reason = f"{by_case[case].reason}; the head too runs it only with files that git ignores"
            by_case[case] = replace(by_case[case], verdict="uncompared", reason=reason, is_addition=False)
        return pairing, list(by_case.values()), notes

    def caveats(self, verdicts: Sequence[CaseVerdict]) -> list[str]:
        edited = sum(one.case in self._edited and one.verdict != "accepted" for one in verdicts)
        return [f"{count(edited, 'case')} whose benchmark this change edits"] * bool(edited)

    def _measure(self, sides: Sides, only: list[CaseId] | None = None) -> tuple[Pairing, list[CaseVerdict]]:
        pairing = sides.with_heads_suite()
        before, after = pairing.base_catalog, pairing.head.catalog
        cases = only or self._touched(pairing, after.choose(self.selection, before.cases))
        verdicts = self._judge(pairing, sides.with_heads_suite, cases)
        passed = [one.case for one in verdicts if one.is_passing and one.case in before.cases]
        collector = self.change.head_settings.collector
        if self.change.alters_suite and passed:
            self.context.progress(
                Progress(f"Measuring {count(len(passed), 'case')} with the base's own benchmarks too")
            )
            by_base = self._judge(sides.with_bases_suite(), sides.with_bases_suite, passed)
            rewritten = {case for case in passed if collector or _outline(before, case) != _outline(after, case)}
            verdicts = held_to_base(verdicts, by_base, "the base's own benchmark", rewritten)
        if isinstance(collector, PytestCollector):
            verdicts = self._with_own_tests(
                sides, [_unless_its_test_differs(one, pairing, collector) for one in verdicts], before
            )
        if collector and self.change.alters_suite:
            verdicts = self._with_edits_known(verdicts, before, after)
        return pairing, verdicts

    def _with_edits_known(self, verdicts: list[CaseVerdict], before: Catalog, after: Catalog) -> list[CaseVerdict]:
        """A slower kernel and a smaller workload can cancel out, where both lie in the tests or in the program."""
        passed = [one.case for one in verdicts if one.is_passing and one.change and one.case in before.cases]
        if not isinstance(self.change.head_settings.collector, PytestCollector):
            self._edited.update(passed)
            return verdicts
        tests = EditedTests(ChangedFiles(self.change, self.context.repository))
        listed = {**before.cases, **after.cases}
        edits = {case: tests.of(listed[case].benchmark.location[0], case.decoded_params()) for case in passed}
        self._edited.update(case for case, edit in edits.items() if edit != "nothing")
        reason = "the change edits both a timed function among the tests and what may be its workload"
        return [
            replace(one, verdict="uncompared", reason=reason, is_unconfirmed=True)
            if edits.get(one.case) == "the timed code and more"
            else one
            for one in verdicts
        ]

    def _touched(self, pairing: Pairing, cases: list[CaseId]) -> list[CaseId]:
        if not self.only_changed:
            return cases
        try:
            untouched = untouched_cases(self.change, self.context.repository, pairing.base, pairing.head, cases)
        except CannotTellError as error:
            untouched, self.why_all = set(), str(error)
        self.left_out = len(untouched)
        return [case for case in cases if case not in untouched]

    def _with_own_tests(self, sides: Sides, verdicts: list[CaseVerdict], before: Catalog) -> list[CaseVerdict]:
        """A kernel that is defined among the tests is the same on both sides of the other pairings."""
        passed = [one.case for one in verdicts if one.is_passing and one.change and one.case in before.cases]
        if not (passed and self.change.alters_suite):
            return verdicts
        self.context.progress(Progress(f"Measuring {count(len(passed), 'case')} with each side's own tests too"))
        by_own = self._judge(sides.with_own_suites(), sides.with_own_suites, passed)
        worse = [one for one in by_own if one.verdict == "slower" or one.may_be_slower]
        return held_to_base(verdicts, worse, "each side's own tests")

    def _judge(self, first: Pairing, afresh: Callable[[], Pairing], cases: list[CaseId]) -> list[CaseVerdict]:
        excused = {case for case in cases if any(case in one.selection for one in self.acceptances)}
        self.on_start(first, cases)
        verdicts = first.rounds.judge(cases, excused)
        return with_second_opinion(verdicts, self.context, lambda again: afresh().rounds.judge(again, excused))

    def _only_on_head(self, verdicts: Sequence[CaseVerdict], pairing: Pairing) -> list[CaseId]:
        """Without the benchmarks that an edit of the suite adds. A suite may list its cases by what has been built."""
        known = {case.benchmark for case in pairing.base_catalog.cases}
        return [
            one.case
            for one in verdicts
            if one.verdict in ("new", "uncompared")
            and one.base_value is None
            and (self.change.runs_bases_suite or not one.is_addition or one.case.benchmark in known)
        ]

    def _with_heads_build(self, cases: list[CaseId]) -> list[CaseVerdict]:
        """Those that can be compared so. A build setting that has rotted may not show until a case runs."""
        if not cases or not self.change.altered_build_settings:
            return []
        self.context.progress(Progress(f"Trying {count(len(cases), 'case')} on the base with the change's build"))
        with Sides(self.context, self.change.with_heads_build(), self.rules) as sides:
            return [one for one in self._measure(sides, cases)[1] if one.change]

    def _needing_ignored_files(self, cases: list[CaseId]) -> list[CaseId]:
        """The working tree has generated files, and the base has none. If they make the difference, nothing is new."""
        settings = self.change.head_settings
        if not cases or self.change.head or has_build_steps(settings):
            return []
        self.context.progress(Progress(f"Trying {count(len(cases), 'new case')} without the files that git ignores"))
        # A build, even this one, gets such a copy of the working tree.
        settings = replace(settings, build_command=("true",), env_matrix=self.rules.env_matrix)
        with replace(self.context, settings=settings).session(None) as session:
            session.prepare(cases)
            session.run_round(cases, brief=True)
            return [case for case in cases if session.measurements[case].status != "ok"]


def _unless_its_test_differs(verdict: CaseVerdict, pairing: Pairing, collector: PytestCollector) -> CaseVerdict:
    """It does where pytest finds it in a file that is not known as a test's, and so is not laid over the base."""
    base, head = (side.catalog.cases.get(verdict.case) for side in (pairing.base, pairing.head))
    if not (verdict.is_passing and base and head) or base.benchmark.version == head.benchmark.version:
        return verdict
    if not collector.holds(head.benchmark.location[0].partition("::")[0].split("/")):
        reason = "each side ran its own version of the test; name its file in the setting `pytest`"
        return replace(verdict, verdict="uncompared", reason=reason, is_unconfirmed=True)
    return verdict


def _outline(catalog: Catalog, case: CaseId) -> str:
    benchmark = catalog.cases[case].benchmark
    return benchmark.outline or benchmark.version
