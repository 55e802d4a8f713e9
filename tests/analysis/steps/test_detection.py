import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perf_history import find_steps
from perf_history.analysis.steps import noise
from tests.support.history import noisy
from tests.support.places import SHARED

SEEDS = range(20)


def creep(flat, rising, after=0):
    return [1] * flat + [1.003**step for step in range(1, rising + 1)] + [1.003**rising] * after


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        pytest.param([1] * 30 + [1.1] * 30, [30], id="slower"),
        pytest.param([1] * 30 + [0.9] * 30, [30], id="faster"),
        pytest.param([1] * 20 + [2] * 20 + [2.2] * 20, [20, 40], id="a large step does not hide a small one"),
        pytest.param([1] * 30 + [1.15] * 3 + [1] * 30, [30, 33], id="reverted three commits later"),
        pytest.param([1] * 40 + [1.15] * 3, [40], id="three points from the end"),
        pytest.param([1] * 3 + [2] * 3, [3], id="six points"),
        pytest.param([1] * 30 + [1.03] * 30, [], id="below the threshold"),
        pytest.param([1, 0.01] + [1] * 40, [], id="a bogus fast value early on"),
        pytest.param([0.01] + [1] * 40, [], id="a bogus fast value first"),
        pytest.param([1] * 20 + [3, 3] + [1] * 20 + [5], [], id="spikes"),
        pytest.param([1, 1.2] * 40, [], id="flips at every commit"),
        pytest.param(([1] * 5 + [1.2] * 5) * 8, [], id="flips every five commits"),
        pytest.param(([1] * 4 + [1.2] * 4) * 5 + [1] * 4 + [1.2] * 60, [44], id="flips, and then stays"),
    ],
)
@pytest.mark.parametrize("spread", [0, 0.008])
def test_shapes(levels, expected, spread):
    for seed in range(5):
        assert find_steps(noisy(levels, spread, seed)) == expected


def test_a_small_step_under_tall_spikes():
    for seed in SEEDS:
        assert find_steps(noisy([1, 1, 1, 2] * 10 + [1.1, 1.1, 1.1, 2.2] * 10, seed=seed)) == pytest.approx([40], abs=2)


@pytest.mark.parametrize("length", [6, 12, 100, 2000])
def test_noise_alone_is_quiet(length):
    assert [find_steps(noisy([1] * length, 0.1, seed)) for seed in SEEDS] == [[] for _ in SEEDS]


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_random_flips_are_quiet_but_a_step_on_top_is_found(share):
    for seed in SEEDS:
        flips = 1 + 0.2 * (np.random.default_rng(seed).random(160) < share)
        assert find_steps(noisy(flips, seed=seed)) == []
        assert find_steps(noisy(flips * np.repeat([1, 1.5], 80), seed=seed)) == pytest.approx([80], abs=1)


@pytest.mark.parametrize("levels", [creep(40, 30), creep(40, 30, 30), creep(40, 200)])
def test_creep_is_reported_once_where_it_passes_the_threshold(levels):
    for seed in SEEDS:
        assert find_steps(noisy(levels, 0.005, seed)) == pytest.approx([40 + 16], abs=5)


def test_creep_short_of_the_threshold_is_quiet():
    assert find_steps(noisy(creep(40, 12, 30), 0.003)) == []


def test_a_step_on_a_slope_keeps_its_place():
    levels = np.array(creep(0, 100)) * np.repeat([1, 1.3], 50)
    assert 50 in find_steps(noisy(levels, 0.005))


def test_the_threshold_is_the_callers():
    values = noisy([1] * 30 + [1.03] * 30, 0.003)
    assert (find_steps(values, threshold=0.02), find_steps(values, threshold=0.04)) == ([30], [])


@pytest.mark.parametrize("gap", [None, math.nan, math.inf, -math.inf])
def test_indices_count_the_gaps(gap):
    assert find_steps([1, gap] * 10 + [gap] * 3 + [2] * 10) == [23]


@pytest.mark.parametrize("values", [[], [1.0], [None] * 9, [3.0] * 50, [0] * 50])
def test_nothing_to_find(values):
    assert find_steps(values) == []


@pytest.mark.parametrize(("before", "after"), [(0, 3), (4, 0), (-10, -5), (-1, 1)])
def test_values_need_not_be_positive(before, after):
    assert find_steps([before] * 10 + [after] * 10) == [10]


def test_any_sequence_will_do():
    values = [1.0] * 9 + [2.0] * 9
    for form in (tuple(values), iter(values), np.array(values), pd.Series(values, index=range(100, 118))):
        assert find_steps(form) == [9]


@pytest.mark.parametrize(("values", "threshold"), [([1, 2], -1), ([1, 2], math.nan), ([[1, 2], [3, 4]], 0.05)])
def test_bad_arguments_are_refused(values, threshold):
    with pytest.raises(ValueError, match="must be"):
        find_steps(values, threshold)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.none() | st.floats(), st.integers(1, 9)), max_size=20))
def test_steps_are_ordered_indices_of_measured_points(stays):
    values = [value for value, length in stays for _ in range(length)]
    found = find_steps(values)
    assert found == sorted(set(found))
    assert all(type(index) is int and index > 0 and math.isfinite(values[index]) for index in found)


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e9]))
def test_the_unit_does_not_matter(seed, factor):
    values = np.array(noisy([1] * 20 + [1.1] * 20 + [1.02] * 20, 0.02, seed))
    assert find_steps(values * factor) == find_steps(values)


def test_a_long_series_with_many_steps():
    levels = np.repeat(np.cumprod(np.resize([1.3, 1.3, 1.3, 1 / 1.3**3], 200)), 100)
    assert find_steps(noisy(levels, 0.02)) == list(range(100, 20_000, 100))


def test_noise_estimates_are_calibrated_on_normal_noise():
    draws = np.random.default_rng(0).normal(size=50_000)
    assert noise.full_noise(noise.scatter(draws)) == pytest.approx(1, abs=0.02)
    assert noise.noise_under_spikes(draws) == pytest.approx(1, abs=0.02)
    assert np.median(noise.local_noise(draws)) == pytest.approx(1, abs=0.05)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the labelled series are in ../shared, which is absent")
def test_score_on_the_labelled_series():
    command = [sys.executable, SHARED / "tools" / "score-steps", SHARED / "data" / "steps.jsonl"]
    score = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert score["f1"] >= 0.96
    assert score["flat_alarmed"] <= 3
