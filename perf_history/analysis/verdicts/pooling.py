"""Tests undecided cases together: each may be too noisy to judge, while their mean is not.

The unit of evidence is still the round. The cases of one round share a process, so they count as one observation.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from perf_history.analysis.verdicts.ratio import Estimate, Judgement, Pair, Pool
from perf_history.model.limits import Limits
from perf_history.model.measurement import typical

Key = TypeVar("Key", bound=Hashable)

SUITE = "the suite"


def pooled(
    undecided: Mapping[Key, tuple[Pair, Judgement]], operator_of: Callable[[Key], str], false_alarm_rate: float
) -> dict[Key, Judgement]:
    """New judgements for the cases that are past their limits and belong to a pool that is slower.

    Half of `false_alarm_rate` is for the suite, and the operators share the other half.
    """
    members = {case: sides for case, sides in undecided.items() if sides[1].low is not None}
    operators: dict[str, list[Key]] = defaultdict(list)
    for case in members:
        operators[operator_of(case)].append(case)
    groups = [(name, cases, false_alarm_rate / 2 / len(operators)) for name, cases in operators.items()]
    found: dict[Key, Judgement] = {}
    for name, cases, tail in [*groups, (SUITE, list(members), false_alarm_rate / 2)]:
        if len(cases) > 1 and (pool := _slower_pool(name, [members[case][0] for case in cases], tail)):
            for case in cases:
                pair, own = members[case]
                if case not in found and pair.limits.movement(*pair.values) == "slower":
                    ends = [own.ratio or 1.0, *(end ** _sign(pair) for end in (pool.low, pool.high))]
                    found[case] = replace(
                        own, finding="slower", is_suspect=False, low=min(ends), high=max(ends), pool=pool
                    )
    return found


def _slower_pool(name: str, pairs: Sequence[Pair], alarm_tail: float) -> Pool | None:
    # Later rounds went to the cases that looked slower, and would bias the mean.
    rounds = min(len(pair.base) for pair in pairs)
    means = [
        statistics.fmean(_sign(pair) * math.log(pair.head[index] / pair.base[index]) for pair in pairs)
        for index in range(rounds)
    ]
    estimate = Estimate(statistics.fmean(means), statistics.stdev(means) / math.sqrt(rounds), rounds - 1)
    size = statistics.fmean(_sign(pair) * math.log(typical(pair.head) / typical(pair.base)) for pair in pairs)
    # The limits of a typical member, as a share of its value.
    least = statistics.fmean(max(pair.limits.threshold, pair.limits.min_delta / typical(pair.base)) for pair in pairs)
    ends = [math.exp(shift) for shift in (size, *estimate.interval())]
    if estimate.tail_beyond_zero() > alarm_tail or Limits(least, 0).movement(1, min(ends)) != "slower":
        return None
    return Pool(name, len(pairs), ends[0], min(ends), max(ends))


def _sign(pair: Pair) -> int:
    return -1 if pair.limits.higher_is_better else 1
