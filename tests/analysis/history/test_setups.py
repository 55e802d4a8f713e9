"""One commit under two toolchains or benchmarks: never averaged, and the step is split between that and the code."""

import json

import pytest

from perf_history.model.selection import Selection
from perf_history.workflows.accept import accept
from tests.support.history import noisy

OLD, NEW = (json.dumps({"g++": version}) for version in ("12", "13"))


def upgraded(history, again, later):
    history.add(noisy([1] * 12, 0.002), toolchain=OLD)
    for _ in range(2):
        history.add(noisy([again, *later], 0.002), first=11, toolchain=NEW)
    return history


def described(history):
    return [(alert.direction, alert.state, alert.cause, round(alert.ratio, 2)) for alert in history.alerts()]


def test_two_toolchains_are_never_averaged(history):
    history.add([1e-3] * 3, toolchain=OLD).add([3e-3] * 2, first=2, toolchain=NEW)
    assert history.api.history()["value"].tolist() == [1e-3, 1e-3, 3e-3, 3e-3]
    for base, value in ((1, 1e-3), (2, 3e-3)):
        (case,) = history.api.compare(history.commit(base), history.commit(base + 1)).cases
        assert (case.verdict, case.base_value, case.head_value) == ("same", value, value)


def test_an_upgrade_alerts_with_no_new_commit_and_stays_accepted_when_one_comes(history):
    assert described(upgraded(history, 3, [])) == [("slower", "open", "toolchain", 3)]
    (early,) = history.alerts()
    accept(history.project, Selection(None), None, [early.id], "the compiler's fault")
    (late,) = history.add(noisy([3] * 3, 0.002), first=12, toolchain=NEW).alerts()
    assert (late.commit, late.state, early.id in late.earlier_ids) == (history.commit(12), "accepted", True)


def test_a_faster_compiler_hides_no_slower_commit(history):
    upgraded(history, 0.75, [1])
    assert ("slower", "open", "unknown", 1.33) in described(history)


@pytest.mark.parametrize("accepted", [0, 1])
def test_the_compiler_and_the_code_are_accepted_apart(history, accepted):
    alerts = upgraded(history, 2, [3] * 3).alerts()
    assert described(history) == [("slower", "open", "unknown", 1.5), ("slower", "open", "toolchain", 2)]
    accept(history.project, Selection(None), None, [alerts[accepted].id], "intended")
    assert [alert.state == "accepted" for alert in history.alerts()] == [accepted == 0, accepted == 1]


def test_old_commits_that_are_measured_again_move_nothing(history):
    history.add(noisy([1] * 10 + [1.5] * 10), benchmark_version="1").add(noisy([2, 3]), first=9, benchmark_version="2")
    assert history.summary() == [(10, "slower", "open")]


def test_a_gates_row_from_another_suite_counts_nowhere_beside_the_commits_own_run(history):
    history.add([1e-3] * 3, benchmark_version="1").add([5e-3], first=2, origin="gate", benchmark_version="2")
    (case,) = history.api.compare(history.commit(1), history.commit(2)).cases
    assert case.head_value == history.api.history()["value"].iloc[-1] == 1e-3


def test_a_gates_row_without_a_workload_still_counts_once_runs_record_theirs(history):
    history.add([1e-3] * 2).add([2e-3], first=2, origin="gate").add([2e-3], first=3, workload_version="a")
    points = history.add([1.0] * 4, benchmark="other").api.history().query("benchmark != 'other'")
    assert points["value"].tolist() == [1e-3, 1e-3, 2e-3, 2e-3]


@pytest.mark.parametrize(("column", "old", "new"), [("workload_version", "a", "b"), ("toolchain", OLD, NEW)])
def test_a_run_that_records_no_setup_does_not_join_two_setups(history, column, old, new):
    history.add(noisy([1] * 12, 0.002)).add([1e-3], first=11, **{column: old})
    for _ in range(2):
        history.add(noisy([0.5, 1, 1], 0.002), first=11, **{column: new})
    assert history.api.history()["value"].iloc[11] == pytest.approx(0.5e-3, rel=0.02)
    assert ("slower", "open", "unknown", 2) in [(*alert[:3], round(alert[3], 1)) for alert in described(history)]


@pytest.mark.parametrize("status", ["failed", "wrong"])
def test_a_case_that_breaks_under_a_new_toolchain_alerts_with_no_new_commit(history, status):
    history.add(noisy([1] * 8), toolchain=OLD).add([status], first=7, toolchain=NEW)
    assert [(alert.direction, alert.state, alert.cause) for alert in history.alerts()] == [
        ("failed", "open", "toolchain")
    ]
    assert history.api.compare(history.commit(6), history.commit(7)).exit_code == 3


def test_accepting_one_upgrade_does_not_accept_the_next(history):
    (first,) = upgraded(history, 1.5, [1.5]).alerts()
    accept(history.project, Selection(None), None, [first.id], "the compiler's fault")
    for _ in range(2):
        history.add(noisy([2.25] * 3, 0.002), first=12, toolchain=json.dumps({"g++": "14"}))
    assert sorted(history.summary()) == [(12, "slower", "accepted"), (13, "slower", "open")]
