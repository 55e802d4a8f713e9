"""Decides which cases get more rounds, and when each is settled.

This is a group sequential test with alpha spending (Lan and DeMets, 1983): the suite's false-alarm rate is shared out
evenly over the cases and the planned looks. By Bonferroni's inequality it holds however the cases are correlated.
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import Generic, Protocol

from perf_history.analysis.verdicts.pooling import SUITE, Key, pooled
from perf_history.analysis.verdicts.ratio import Estimate, Judgement, Pair, judge_paired, paired_estimate, trimmed_count

SUITE_FALSE_ALARM_RATE = 0.005
# The part of it that goes to the tests of undecided cases together.
_POOLED_SHARE = 0.2
ROUNDS_PER_BLOCK = 2
# After how many rounds a case is judged. One more look is kept for wherever the budget ends.
LOOKS = (4, 6, 8, 10, 12, 16, 20, 24, 32, 40)
MAIN = "value"
_DETECTION_POWER = 0.95
_BUDGET_BLOCKS = 3
_LEAST_BUDGET_S = 15.0
_FEW_SUSPECTS = 3


class Contest(Protocol[Key]):
    def measure_block(self, cases: list[Key]) -> float:
        """Measures two more rounds a side, in balanced order. Gives the seconds that it took."""

    def pairs(self, case: Key) -> Mapping[str, Pair]:
        """The case's metrics so far, MAIN among them. Empty once it has failed on a side."""


def alarm_tail(case_count: int) -> float:
    return SUITE_FALSE_ALARM_RATE * (1 - _POOLED_SHARE) / max(case_count, 1) / (len(LOOKS) + 1)


def default_budget(whole_block_s: float) -> float:
    """Six more rounds of every case, so that a slow suite is judged as well as a quick one."""
    return max(_LEAST_BUDGET_S, _BUDGET_BLOCKS * whole_block_s)


def settle(
    contest: Contest[Key],
    cases: Sequence[Key],
    budget_s: float | None = None,
    operator_of: Callable[[Key], str] = lambda _: SUITE,
    excused: Container[Key] = (),
) -> dict[Key, dict[str, Judgement]]:
    """Measures until each case is settled. The first look is always paid for; `budget_s` is for the rounds after it.

    The `excused` cases may be slower, so they are no evidence against the others.
    """
    trials = _Trials(contest, cases)
    block_s = block_s_per_case = spent = 0.0
    for _ in range(LOOKS[0] // ROUNDS_PER_BLOCK):
        if due := trials.open():
            block_s = trials.advance(due)
            block_s_per_case = block_s / len(due)
    allowed_s = default_budget(block_s) if budget_s is None else budget_s
    blocks = 0
    while due := _next_block(trials, block_s_per_case, spent, allowed_s):
        # The default buys every case so many blocks. A few stragglers that do not look slower get no more than that.
        if budget_s is None and blocks >= _BUDGET_BLOCKS and len(due) <= len(cases) // 10 and not trials.suspects():
            break
        spent, blocks = spent + trials.advance(due), blocks + 1
    # Where starting a process costs more than its cases, the default buys a lone suspect too few rounds.
    # Many suspects are another matter: they mean a noisy machine, and more time would not settle them.
    few = max(_FEW_SUSPECTS, len(cases) // 10)
    while budget_s is None and spent < 2 * allowed_s and 0 < len(due := trials.suspects()) <= few:
        spent += trials.advance(due)
    changes = trials.conclude()
    undecided = {
        case: (contest.pairs(case)[MAIN], own[MAIN])
        for case, own in changes.items()
        if own[MAIN].finding == "undecided" and case not in excused
    }
    for case, judgement in pooled(undecided, operator_of, SUITE_FALSE_ALARM_RATE * _POOLED_SHARE).items():
        changes[case][MAIN] = judgement
    return changes


def round_noise(pair: Pair) -> float:
    """The relative standard deviation of one round."""
    return paired_estimate(pair.base, pair.head).error * math.sqrt(len(pair.base) / 2)


def affordable_rounds(lone_block_s: float, budget_s: float) -> int:
    """The rounds that a single suspect can count on: the first look, and the budget's second half."""
    return min(LOOKS[-1], LOOKS[0] + ROUNDS_PER_BLOCK * math.ceil(budget_s / 2 / lone_block_s))


def smallest_detectable_change(noise: float, rounds: int, case_count: int) -> float:
    """The change that stands out from `noise` 95 times in 100, whatever the threshold. An approximation."""
    estimate = Estimate(0.0, noise * math.sqrt(2 / rounds), rounds - 2 * trimmed_count(rounds) - 1)
    return math.expm1(min(estimate.margin(alarm_tail(case_count)) + estimate.margin(1 - _DETECTION_POWER), 700))


class _Trials(Generic[Key]):
    def __init__(self, contest: Contest[Key], cases: Sequence[Key]) -> None:
        self._contest = contest
        self._tail = alarm_tail(len(cases))
        self._changes: dict[Key, dict[str, Judgement]] = {case: {} for case in cases}
        self._open = list(cases)

    def open(self) -> list[Key]:
        return list(self._open)

    def suspects(self) -> list[Key]:
        return [case for case in self._open if any(change.is_suspect for change in self._changes[case].values())]

    def advance(self, cases: list[Key]) -> float:
        seconds = self._contest.measure_block(cases)
        closed = {case for case in cases if not self._stays_open(case)}
        self._open = [case for case in self._open if case not in closed]
        return seconds

    def conclude(self) -> dict[Key, dict[str, Judgement]]:
        for case in self._changes:
            self._look(case, last=True)
        return {case: changes for case, changes in self._changes.items() if self._contest.pairs(case)}

    def _stays_open(self, case: Key) -> bool:
        pairs = self._contest.pairs(case)
        if not pairs:
            return False
        rounds = len(pairs[MAIN].base)
        if rounds not in LOOKS:
            return True
        self._look(case, last=False)
        changes = self._changes[case]
        in_doubt = changes[MAIN].finding == "undecided" or any(change.is_suspect for change in changes.values())
        return in_doubt and rounds < LOOKS[-1]

    def _look(self, case: Key, last: bool) -> None:
        changes = self._changes[case]
        for metric, pair in self._contest.pairs(case).items():
            if metric not in changes or changes[metric].finding == "undecided":
                changes[metric] = judge_paired(pair, self._tail, last)
            elif last and changes[metric].rounds < len(pair.base):
                # It went on for another metric's sake. The finding stands, and the figures are those of all rounds.
                figures = judge_paired(pair, self._tail, last)
                changes[metric] = replace(figures, finding=changes[metric].finding, is_suspect=False)


def _next_block(trials: _Trials[Key], block_s_per_case: float, spent: float, budget_s: float) -> list[Key]:
    """All open cases while time is plentiful. The second half of the budget goes first to those that look slower."""
    everyone, suspects = trials.open(), trials.suspects()
    spent_after = spent + block_s_per_case * len(everyone)
    if spent_after <= (budget_s / 2 if suspects else budget_s):
        return everyone
    return suspects if spent < budget_s else []
