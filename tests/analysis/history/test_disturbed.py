"""What the history, `compare` and the next run make of values from a busy or throttling card."""

from datetime import timedelta

import pytest

from perf_history.analysis.history.disturbed import unjudged_warnings
from perf_history.fleet import planner
from perf_history.model.case import CaseId
from perf_history.project.history import analyse
from perf_history.system.commits import Commit
from tests.support.history import BENCHMARK, START, MadeUpHistory, noisy

BUSY = "another process was using the card"
CASE = CaseId(BENCHMARK, "{}")


@pytest.fixture
def history(tmp_path):
    return MadeUpHistory(tmp_path).add(noisy([1] * 20), full_suite=True)


@pytest.mark.parametrize("values", [[2e-3], [2e-3] * 30, ["failed"], [1e-3, "failed", 2e-3]])
def test_one_disturbed_night_raises_no_alert(history, values):
    assert history.add(values, first=20, disturbance=BUSY, full_suite=True).alerts() == []


def test_a_regression_during_it_is_found_once_the_card_is_calm(history):
    history.add([3e-3] * 3, first=20, disturbance=BUSY).add(noisy([2] * 5), first=23)
    (alert,) = history.alerts()
    assert (alert.previous_commit, alert.commit, alert.state) == (history.commit(19), history.commit(23), "open")
    assert history.add(noisy([1, 2, 2]), first=20).summary() == [(21, "slower", "open")]


def test_a_disturbed_run_confirms_nothing(history):
    history.add([2e-3], first=20).add([1e-3, 2e-3], first=19, disturbance=BUSY)
    assert history.summary() == [(20, "slower", "unconfirmed")]
    assert history.add([1e-3, 2e-3], first=19).summary() == [(20, "slower", "open")]


def test_a_card_that_is_never_calm_still_shows_regressions(history):
    nights = [START + timedelta(days=2000 + night) for night in range(20)]
    history.add(noisy([1] * 10 + [2] * 10), first=20, disturbance=BUSY, measured_at=nights)
    assert history.summary() == [(30, "slower", "open")]


def test_compare_prefers_a_calm_run_and_else_does_not_decide(history):
    def verdict():
        return history.api.compare(history.commit(19), history.commit(20)).cases[0]

    history.add([2e-3], first=20, disturbance=BUSY)
    assert (verdict().verdict, BUSY in verdict().reason) == ("undecided", True)
    history.add([1e-3], first=20)
    assert verdict().verdict == "same"


def test_a_disturbed_case_is_due_once_more_and_after_that_on_request(history):
    commits = [Commit(history.commit(number), START, "") for number in range(23)]

    def covered():
        return planner.RunPlanner(history.project.store.read(planner.COLUMNS), "H100", "host")

    history.add([1e-3] * 3, first=20, disturbance=[BUSY, None, None], full_suite=True)
    assert covered().due_commits(commits, [CASE]) == [commits[20], commits[22]]
    history.add([1e-3], first=20, disturbance=BUSY)
    assert covered().due_commits(commits, [CASE]) == [commits[22]]
    assert covered().measured(commits[20], successfully=True) == set()


def test_a_newest_point_that_is_left_out_is_named(history):
    def warnings():
        return unjudged_warnings(analyse(history.project).history)

    history.add([2e-3], first=20, disturbance=BUSY)
    assert warnings() == [f"The newest point of 1 series is left out of alerts, because {BUSY}."]
    history.add([1e-3], first=21)
    assert warnings() == []
