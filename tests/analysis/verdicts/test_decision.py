"""The statistics of the gate, on numbers alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import gate_simulation as simulation
from perf_history.analysis.verdicts import pooling, ratio, sequential
from perf_history.model.limits import Limits
from tests.support.places import SHARED

LIMITS = Limits(threshold=0.05, min_delta=0.0, higher_is_better=False)
H100_NOISE = SHARED / "data/h100_noise.json"


class Noisy:
    """Cases with a true ratio and a spread between rounds. Each block takes a second per case."""

    def __init__(self, cases, seed=0, limits=LIMITS):
        self.cases, self.limits, self.rng = cases, limits, np.random.default_rng(seed)
        self.values = {name: ([], []) for name in cases}
        self.seconds = 0

    def measure_block(self, names):
        for name in names:
            true_ratio, spread = self.cases[name]
            for values, level in zip(self.values[name], (1e-6, true_ratio * 1e-6), strict=True):
                values += list(level * np.exp(self.rng.normal(0, spread, 2)))
        self.seconds += len(names)
        return len(names)

    def pairs(self, name):
        return {sequential.MAIN: ratio.Pair(*self.values[name], self.limits)}

    def settle(self, budget=1000):
        changes = sequential.settle(self, list(self.cases), budget)
        return {name: metrics[sequential.MAIN] for name, metrics in changes.items()}


@pytest.mark.parametrize("seed", range(20))
def test_the_same_code_is_same_when_each_process_is_off_by_two_percent(seed):
    assert Noisy({"case": (1.0, 0.02)}, seed).settle()["case"].finding == "same"


@pytest.mark.parametrize("seed", range(20))
def test_a_ratio_of_1_4_with_wide_samples_gets_more_rounds_and_is_never_same(seed):
    changes = Noisy({"wide": (1.4, 0.3), "quiet": (1.0, 0.001)}, seed).settle()
    assert changes["wide"].finding in ("slower", "undecided")
    assert changes["wide"].rounds > changes["quiet"].rounds == 4


def test_what_the_budget_cannot_settle_is_undecided():
    contest = Noisy({"case": (1.0, 0.5)})
    assert contest.settle(budget=3)["case"].finding == "undecided"
    assert contest.seconds == 2 + 3


@pytest.mark.parametrize(("case_count", "seconds"), [(1, 2 + 15), (20, 40 + 60)])
def test_the_default_budget_grows_with_the_suite(case_count, seconds):
    contest = Noisy(dict.fromkeys(range(case_count), (0.95, 0.5)))
    contest.settle(budget=None)
    assert seconds - case_count < contest.seconds < seconds + case_count


@pytest.mark.parametrize(("budget", "rounds"), [(None, 40), (15, 34)])
def test_a_lone_suspect_may_outlast_the_default_budget_but_not_a_given_one(budget, rounds):
    assert Noisy({"case": (1.5, 0.6)}, seed=1).settle(budget)["case"].rounds == rounds


def test_a_suspect_gets_the_rounds_when_time_is_short():
    contest = Noisy({"suspect": (1.15, 0.04), **dict.fromkeys(range(30), (1.0, 0.03))})
    assert contest.settle(budget=25)["suspect"].finding == "slower"


@pytest.mark.parametrize(
    ("true_ratio", "limits", "finding"),
    [
        (1.06, LIMITS, "slower"),
        (1.04, LIMITS, "same"),
        (0.9, LIMITS, "faster"),
        (0.5, Limits(0.05, 0.0, higher_is_better=True), "slower"),
        (1.08, Limits(0.05, 1e-7, higher_is_better=False), "same"),
    ],
)
def test_a_change_counts_when_it_passes_both_limits(true_ratio, limits, finding):
    change = Noisy({"case": (true_ratio, 0.001)}, limits=limits).settle()["case"]
    assert change.finding == finding
    assert change.low <= change.ratio <= change.high
    assert change.ratio == pytest.approx(true_ratio, rel=0.005)


@pytest.mark.parametrize(("base", "head", "finding"), [(0, 0, "same"), (0, 3, "slower"), (-10, -20, "faster")])
def test_values_that_are_not_positive_are_judged_without_an_interval(base, head, finding):
    change = ratio.judge_paired(ratio.Pair([base] * 4, [head] * 4, LIMITS), 1e-5, last=False)
    assert (change.finding, change.low) == (finding, None)


@pytest.mark.parametrize("count", [3, 6, 13])
def test_the_unpaired_estimate_is_yuens(count):
    rng = np.random.default_rng(count)
    base, head = rng.lognormal(size=count), rng.lognormal(size=count)
    estimate = ratio.unpaired_estimate(list(base), list(head))
    yuen = stats.ttest_ind(np.log(head), np.log(base), equal_var=False, trim=1.001 / 6)
    assert (estimate.center / estimate.error, estimate.freedom) == pytest.approx((yuen.statistic, yuen.df))


@given(st.lists(st.tuples(st.floats(1e-9, 1e3), st.floats(1e-9, 1e3)), min_size=4, max_size=12))
def test_swapping_the_sides_mirrors_the_verdict(rounds):
    base, head = zip(*rounds, strict=True)
    forth, back = (
        ratio.judge_paired(ratio.Pair(*sides, LIMITS), 0.01, last=True) for sides in ((base, head), (head, base))
    )
    assert {"slower": "faster", "faster": "slower"}.get(forth.finding, forth.finding) == back.finding
    assert forth.ratio * back.ratio == pytest.approx(1)


def test_the_smallest_detectable_change_is_detected():
    size = sequential.smallest_detectable_change(noise=0.03, rounds=40, case_count=1)
    limits = Limits(1e-4, 0.0, higher_is_better=False)

    def caught(true_ratio):
        return sum(Noisy({0: (true_ratio, 0.03)}, seed, limits).settle()[0].finding == "slower" for seed in range(100))

    assert caught(1 + size) >= 90
    assert caught(1 + size / 3) < 50


def test_whole_gates_on_rough_noise():
    unchanged, slowed, *_ = simulation.scenarios(None)
    assert simulation.simulate(unchanged, 200, with_peers=False).ours <= 0.005
    assert simulation.simulate(slowed, 200, with_peers=False).ours >= 0.95


@pytest.mark.skipif(not H100_NOISE.exists(), reason="the measured H100 noise is not beside this checkout")
def test_whole_gates_on_measured_noise():
    unchanged, slowed, _, slowed_slightly, *_ = simulation.scenarios(H100_NOISE)
    assert simulation.simulate(unchanged, 200, with_peers=False).ours <= 0.005
    assert simulation.simulate(slowed, 200, with_peers=False).ours >= 0.99
    assert simulation.simulate(slowed_slightly, 200, with_peers=False).ours >= 0.95


@given(st.lists(st.tuples(st.floats(1e-9, 1e3), st.floats(1e-9, 1e3)), min_size=4, max_size=12), st.booleans())
def test_the_ratio_is_the_heads_value_over_the_bases_and_lies_in_its_interval(rounds, paired):
    base, head = zip(*rounds, strict=True)
    pair = ratio.Pair(base, head, LIMITS)
    change = ratio.judge_paired(pair, 0.01, last=True) if paired else ratio.judge_stored(pair, 0.01)
    assert change.ratio == pytest.approx(np.median(head) / np.median(base))
    assert change.low <= change.ratio <= change.high


def test_a_slowdown_of_every_pair_of_rounds_is_not_hidden_by_equal_medians():
    """The machine has two speeds, and changed over within one pair."""
    base, head = [1.0] * 9 + [1.3] * 11, [1.3] * 11 + [1.69] * 9
    pair = ratio.Pair(base, head, LIMITS)
    assert ratio.judge_paired(pair, 1e-4, last=False).is_suspect
    assert ratio.judge_paired(pair, 1e-4, last=True).finding == "slower"


def test_whole_gates_where_no_single_case_can_be_settled():
    *_, unchanged, all_slowed = simulation.scenarios(None)
    assert simulation.simulate(unchanged, 200, with_peers=False).ours <= 0.005
    assert simulation.simulate(all_slowed, 40, with_peers=False).ours >= 0.95


@pytest.mark.parametrize(("true_ratio", "higher_is_better"), [(1.44, False), (1 / 1.44, True)])
def test_one_operators_undecided_cases_fail_together_among_others_that_are_not_slower(true_ratio, higher_is_better):
    cases = {
        (name, n): (level, 0.35) for name, level in (("slow", true_ratio), ("fast", 1 / true_ratio)) for n in range(40)
    }
    contest = Noisy(cases, limits=Limits(0.05, 0, higher_is_better))
    changes = sequential.settle(contest, list(cases), 400, lambda case: case[0])
    pools = {
        case: own[sequential.MAIN].pool for case, own in changes.items() if own[sequential.MAIN].finding == "slower"
    }
    assert {name for name, _ in pools} == {"slow"}
    (pool,) = set(filter(None, pools.values()))
    assert (pool.name, pool.ratio) == ("slow", pytest.approx(1.44, rel=0.1))


def test_the_rounds_that_only_suspects_got_are_no_evidence_against_the_pool():
    shared = [1.3, 0.8, 1.2, 0.9]
    heads = [shared, *([shared + [1.3] * 20] * 4)]
    pairs = [ratio.Pair([1.0] * len(head), head, LIMITS) for head in heads]
    undecided = {case: (pair, ratio.Judgement("undecided", 1.3, 0.9, 1.5, 4)) for case, pair in enumerate(pairs)}
    assert pooling.pooled(undecided, lambda _: "op", 0.001) == {}


def test_accepted_cases_are_no_evidence_against_the_others():
    cases = {**dict.fromkeys(range(40), (1.44, 0.35)), **dict.fromkeys(range(40, 50), (1.0, 0.35))}
    changes = sequential.settle(Noisy(cases), list(cases), 150, excused=range(40))
    assert "slower" not in {changes[case][sequential.MAIN].finding for case in range(40, 50)}


def test_noise_that_all_cases_of_a_round_share_counts_once():
    class Shared(Noisy):
        def measure_block(self, names):
            for side in (0, 1):
                luck = np.exp(self.rng.normal(0, 0.3, 2))
                for name in names:
                    self.values[name][side].extend(luck * np.exp(self.rng.normal(0, 0.01, 2)))
            return len(names)

    failed = sum(
        "slower" in {one.finding for one in Shared(dict.fromkeys(range(20)), seed).settle(40).values()}
        for seed in range(100)
    )
    assert failed <= 1


@given(st.lists(st.floats(0.5, 3), min_size=4, max_size=12), st.booleans())
def test_an_interval_that_lies_past_the_threshold_is_a_verdict(ratios, last):
    change = ratio.judge_paired(ratio.Pair([1.0] * len(ratios), ratios, LIMITS), 1e-5, last)
    assert change.low <= 1.0501 or change.finding == "slower"


def test_a_small_shift_of_every_round_is_not_failed_by_medians_that_jump():
    base, head = [1.0] * 11 + [1.3] * 10, [1.02] * 10 + [1.326] * 11
    change = ratio.judge_paired(ratio.Pair(base, head, LIMITS), 1e-4, last=True)
    assert (change.finding, change.ratio) == ("undecided", pytest.approx(1.326))
