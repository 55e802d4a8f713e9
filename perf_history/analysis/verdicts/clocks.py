"""A time from our Ascend timer beside one from another tool, such as TileLang's `do_bench`.

Ours runs from a task's dispatch to its completion, and TileLang's takes the cores' own stamps. Nobody has measured
the offset between the two.
"""

from dataclasses import replace

from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.model.limits import LimitRules
from perf_history.model.units import SECONDS

# An assumption, and a generous one: the shortest published kernels take 1.3 us.
MOST_OFFSET_S = 10e-6
NOTE = (
    "The other tool's timer and ours read different clocks of the Ascend card, which differ by an unknown offset. "
    f"So a change counts only if it passes the threshold by more than {MOST_OFFSET_S * 1e6:g} us."
)


def is_ascend_timer(method: object) -> bool:
    return isinstance(method, str) and method.startswith(("device:npu-", "device:test-double"))


def across_clocks(verdict: CaseVerdict, rules: LimitRules) -> CaseVerdict:
    """Leaves a change undecided where the offset could explain it."""
    before, after = verdict.base_value, verdict.head_value
    if not (
        verdict.change and before and after and verdict.unit == SECONDS and verdict.verdict in ("slower", "faster")
    ):
        return verdict
    nearest = min(max(before, after - MOST_OFFSET_S), after + MOST_OFFSET_S)
    limits = rules.for_case(verdict.case.benchmark, verdict.case.decoded_params(), SECONDS, None)
    if verdict.rises or limits.movement(before, nearest) != "same":
        return verdict
    change = replace(verdict.change, is_suspect=False, is_probably_worse=False)
    return replace(verdict, verdict="undecided", change=change, reason="the two timers' offset could explain it")
