"""`run` checks its alerts with paired rounds, and measures again after an upgrade. The rounds are simulated."""

import pytest

from benchmarks.nightly_simulation import SimulatedRunner
from perf_history import Project
from perf_history.model.case import CaseId


@pytest.fixture
def runner(tmp_path):
    return SimulatedRunner(tmp_path, [CaseId("op", "{}")], noise=0.003)


def checked(runner):
    result = Project(runner.folder / "asv.conf.json").alerts(check=True)
    alerts = result.to_dict()["alerts"][::-1]
    return [(alert["direction"], alert["state"], alert["verified"]) for alert in alerts], result.exit_code


def test_a_slow_machine_is_dismissed_once_and_hides_nothing_after_it(runner):
    runner.night(5)
    runner.machine = lambda case: 1.2
    assert "put down to the machine" in str(runner.night(3))
    assert checked(runner) == ([("slower", "dismissed", False)], 0)
    checks = runner.paired_checks
    runner.night(0)
    assert runner.paired_checks == checks
    runner.code = lambda case, number: 1.3 if number >= 8 else 1
    runner.night(3)
    alerts, exit_code = checked(runner)
    assert (alerts[-1], exit_code) == (("slower", "open", True), 1)


def test_a_fast_machine_mends_no_confirmed_loss(runner):
    runner.code = lambda case, number: 1.2 if number >= 4 else 1
    runner.night(7)
    runner.machine = lambda case: 1 / 1.2
    runner.night(3)
    assert checked(runner) == ([("slower", "open", True), ("faster", "dismissed", False)], 1)


def test_a_loss_that_a_swing_had_hidden_is_not_put_down_to_the_machine(runner):
    runner.night(4)
    runner.code, runner.machine = lambda case, number: 1.2 if number >= 4 else 1, lambda case: 1 / 1.2
    runner.night(4)
    runner.machine = lambda case: 1 / 1.5
    runner.night(4)
    runner.machine = lambda case: 1
    assert "but not between these two commits" in str(runner.night(3))
    assert checked(runner) == ([("faster", "dismissed", False), ("slower", "open", True)], 1)


def test_without_a_budget_or_a_clear_answer_an_alert_stays_open(runner):
    runner.settings = {"verify_budget_s": 0}
    runner.night(4)
    runner.machine = lambda case: 1.2
    runner.night(3)
    assert (runner.paired_checks, checked(runner)) == (0, ([("slower", "open", None)], 1))
    runner.settings, runner.noise = {}, 0.5
    runner.night(0)
    assert (runner.paired_checks, checked(runner)) == (1, ([("slower", "open", None)], 1))


def test_an_upgrade_is_measured_with_no_new_commit_and_is_not_dismissed(runner):
    runner.night(3)
    runner.compiler = 3
    result = runner.night(0)
    assert (result.commits, result.new_alerts[0].cause) == (runner.commits[-1:], "toolchain")
    assert checked(runner) == ([("slower", "open", None)], 1)
    assert runner.night(0).commits == []


@pytest.mark.parametrize(("gain", "loss"), [(1, 1.1), (0.7, 1.2)], ids=["in part", "after a speed-up"])
def test_a_dismissed_level_that_the_code_takes_over_opens_again_that_night(runner, gain, loss):
    runner.code = lambda case, number: (gain if number >= 9 else 1) * (loss if number >= 12 else 1)
    runner.night(6)
    runner.machine = lambda case: 1.2
    runner.night(3)
    runner.night(3)
    alerts, exit_code = checked(runner)
    assert (alerts[0], exit_code) == (("slower", "dismissed", False), 0)
    runner.machine = lambda case: 1
    runner.night(1)
    (alert,) = [one for one in Project(runner.folder / "asv.conf.json").alerts().alerts if one.fails_check]
    assert (alert.commit, alert.commit_count, alert.ratio) == (runner.commits[12], 1, pytest.approx(loss, abs=0.02))
    runner.code = lambda case, number: (gain if number >= 9 else 1) * (loss if number == 12 else 1)
    runner.night(3)
    assert checked(runner)[1] == 0


@pytest.mark.parametrize("code", [0.97, 1.33])
def test_an_upgrade_beside_a_backlog_is_neither_the_machine_nor_the_code(runner, code):
    runner.night(8)
    runner.compiler, runner.code = 2, lambda case, number: code if number >= 8 else 1
    runner.night(5)
    alerts = Project(runner.folder / "asv.conf.json").alerts().alerts
    found = {alert.cause: alert.ratio for alert in alerts if alert.fails_check}
    assert found == pytest.approx({"toolchain": 2} | ({"unknown": code} if code > 1 else {}), rel=0.02)
