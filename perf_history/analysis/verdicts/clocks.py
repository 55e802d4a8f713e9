"""A time from one of our Ascend timers beside an imported one from another timer, such as TileLang's `do_bench`.

Ours run from a task's dispatch to its completion, and so enclose the cores' own stamps, which TileLang's takes. Nobody
has measured the offset between any two of them.
"""

from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.model.limits import LimitRules
from perf_history.model.units import SECONDS

# An assumption, and a generous one: the shortest published kernels take 1.3 us.
MOST_OFFSET_S = 10e-6
NOTE = (
    "The two sides' timers read different clocks of the Ascend card, which differ by an unknown offset. "
    f"So a change counts only if it passes the threshold by more than {MOST_OFFSET_S * 1e6:g} us."
)


class Clock(NamedTuple):
    """How one side timed one case."""

    method: object
    is_imported: bool

    @property
    def ascend_timer(self) -> str | None:
        timer = str(self.method).partition("/")[0]
        return timer if timer.startswith(("device:npu-", "device:test-double")) else None


def differ(base: Clock, head: Clock) -> bool:
    """Of two methods that are both measured here, the history already knows that they are not like for like."""
    others = [clock for clock in (base, head) if not clock.ascend_timer] or [base, head]
    return base.ascend_timer != head.ascend_timer and any(clock.is_imported for clock in others)


def across_clocks(verdict: CaseVerdict, head: Clock, rules: LimitRules, fail_on: Container[str]) -> CaseVerdict:
    """Leaves a case undecided where the offset could explain a change, or hide a slowdown."""
    before, after = verdict.base_value, verdict.head_value
    if not (verdict.change and before and after and verdict.unit == SECONDS):
        return verdict
    if verdict.verdict not in ("slower", "faster", "same") or any(one.metric.name in fail_on for one in verdict.rises):
        return verdict
    limits = rules.for_case(verdict.case.benchmark, verdict.case.decoded_params(), SECONDS, None)
    nearest = min(max(before, after - MOST_OFFSET_S), after + MOST_OFFSET_S)
    if limits.movement(before, nearest) != "same":
        return verdict
    may_hide = not head.ascend_timer and limits.movement(before, after + MOST_OFFSET_S) == "slower"
    if verdict.verdict == "same" and not may_hide:
        return verdict
    # A suspect is named in the conclusion, so that a short kernel cannot take several times as long behind "Passed".
    change = replace(verdict.change, is_suspect=verdict.verdict == "slower" or may_hide, is_probably_worse=False)
    effect = "hide a slowdown" if verdict.verdict == "same" else "explain it"
    return replace(verdict, verdict="undecided", change=change, reason=f"the two timers' offset could {effect}")
