"""Jumps at the newest commit and in short series, and how measuring again settles them."""

import numpy as np
import pytest

from tests.support.history import MadeUpHistory, noisy


def rounds(levels, spread, seed):
    return [noisy([level] * 3, spread, seed=[seed, index]) for index, level in enumerate(levels)]


@pytest.mark.parametrize(
    ("parent", "commit", "expected"),
    [
        pytest.param(1e-3, 1.5e-3, [(20, "slower", "open")], id="it is real"),
        pytest.param(1e-3, 1e-3, [], id="one bad run"),
        pytest.param(1.5e-3, 1.5e-3, [], id="the machine is slow today"),
        pytest.param("failed", "failed", [(20, "slower", "open")], id="measuring again fails"),
    ],
)
def test_two_runs_of_both_commits_settle_it(history, parent, commit, expected):
    assert history.add(noisy([1] * 20 + [1.5])).summary() == [(20, "slower", "unconfirmed")]
    assert history.add([parent, commit], first=19).summary() == expected


def test_a_bad_first_run_of_the_parent_is_settled_too(history):
    assert history.add([2e-3, 1e-3, 1e-3]).summary() == [(1, "faster", "unconfirmed")]
    assert history.add([1e-3, 1e-3]).summary() == []


@pytest.mark.parametrize(("length", "slow_from"), [(length, at) for length in (3, 4, 6) for at in range(1, length)])
def test_twice_as_slow_in_a_short_noisy_history(history, length, slow_from):
    levels = [1] * slow_from + [2] * (length - slow_from)
    (alert,) = history.add(rounds(levels, 0.08, seed=0)).alerts()
    assert (alert.commit, alert.direction) == (history.commit(slow_from), "slower")
    history.add(rounds([1, 2], 0.08, seed=1), first=slow_from - 1)
    assert history.summary() == [(slow_from, "slower", "open")]
    history.add(rounds([2] * 20, 0.08, seed=2), first=length)
    assert [(later.id, later.state) for later in history.alerts()] == [(alert.id, "open")]


@pytest.mark.parametrize("spread", [0.05, 0.1])
@pytest.mark.parametrize("length", [3, 6])
def test_a_noisy_processor_stays_quiet(history, spread, length):
    for shape in range(24):
        history.add(rounds([1] * length, spread, seed=shape), benchmark=f"op{shape % 4}", params={"shape": shape})
    assert history.alerts() == []


def test_a_calm_spell_does_not_make_ordinary_noise_a_jump(history):
    assert history.add(noisy([1] * 150, 0.03) + noisy([1] * 50 + [1.08], 0.01)).alerts() == []


def test_the_spread_between_rounds_decides_on_three_commits(tmp_path):
    def summary(spread):
        measured = [(level * np.array([1 - spread, 1, 1 + spread])).tolist() for level in (1.0, 1.0, 1.15)]
        return MadeUpHistory(tmp_path / str(spread)).add(measured).summary()

    assert (summary(0.005), summary(0.1)) == ([(2, "slower", "unconfirmed")], [])


def test_a_confirmed_regression_reverted_by_the_next_commit_has_recovered(history):
    history.add(noisy([1] * 20 + [1.5])).add(noisy([1, 1.5]), first=19).add(noisy([1] * 10), first=21)
    assert history.summary() == [(20, "slower", "recovered"), (21, "faster", "recovered")]


def test_the_last_point_of_a_retired_series_is_not_left_in_doubt(history):
    history.add(noisy([1] * 20 + [1.5]), benchmark="retired").add(noisy([1] * 30))
    assert history.alerts() == []
