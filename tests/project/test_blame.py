"""An alert's commit, its ids, and the acceptances that reach it from elsewhere."""

from datetime import UTC, datetime, timedelta

import pytest

from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.analysis.verdicts.ratio import Judgement
from perf_history.fleet.planner import COLUMNS, RunPlanner
from perf_history.model.case import CaseId
from perf_history.model.selection import Selection
from perf_history.project.gate_acceptances import remember_acceptances
from perf_history.system.errors import UserError
from perf_history.workflows.accept import accept
from tests.support.history import BENCHMARK, START, MadeUpHistory

SUITE = "class Gate:\n    params = [{}]\nclass Other:\n    params = [{}]\n"


def accepted(history, *ids, before=None):
    accept(history.project, Selection(None), None, ids, "intended", before)
    return [alert.state for alert in history.alerts()]


@pytest.mark.parametrize(("trailer", "state"), [("\n\nPerf-Accept: size=2 -- dropped", "accepted"), ("", "open")])
def test_a_removal_in_a_backlog_lies_at_the_commit_that_made_it(repository, trailer, state):
    commits = [
        repository.commit("Start", {"benchmarks/ops.py": SUITE.format("1, 2", 1)}),
        repository.commit("Fix a typo"),
        repository.commit("Edit another benchmark", {"benchmarks/ops.py": SUITE.format("1, 2", 2)}),
        repository.commit(f"Drop size 2{trailer}", {"benchmarks/ops.py": SUITE.format(1, 2)}),
        repository.commit("Comment", {"benchmarks/ops.py": SUITE.format(1, 2) + "# Two classes.\n"}),
    ]
    history, run = MadeUpHistory(repository.root, commits), {"full_suite": True, "measured_at": datetime.now(UTC)}
    history.add([1.0], params={"size": 2}, **run).add([1.0] * 5, params={"size": 1}, **run)
    assert history.summary() == [(3, "missing", state)]


def test_the_id_from_before_a_bisect_goes_on_naming_the_alert(history):
    (wide,) = history.add([1.0] * 6 + [None] * 5 + [2.0] * 5).alerts()
    (narrow,) = history.add([1.0, 2.0], first=7, origin="run").alerts()
    assert (narrow.commit, narrow.first_id) == (history.commit(8), wide.id)
    assert accepted(history, wide.id) == ["accepted"]


def test_accept_takes_several_ids_or_all_before_a_commit(history):
    alerts = history.add([2.0**level for level in range(5) for _ in range(8)]).alerts()
    with pytest.raises(UserError, match="no alert 'zz'"):
        accepted(history, alerts[0].id, "zz")
    assert accepted(history, before=history.commit(16)) == ["accepted", "open", "open", "open"]
    assert accepted(history, alerts[1].id, alerts[3].id) == ["accepted", "accepted", "open", "accepted"]


def test_check_leaves_out_a_retired_machine_unless_it_is_named(history):
    history.add([1.0] * 5 + [2.0] * 5, machine="old").add([1.0] * 60)
    result = history.api.alerts(check=True)
    assert (result.exit_code, "old / host has stopped" in result.warnings[0]) == (0, True)
    assert history.api.alerts(check=True, machine="old").exit_code == 1


def test_one_commit_after_a_quiet_month_retires_no_machine(history):
    history.add([1.0] * 5 + [2.0] * 5, machine="behind").add([1.0] * 10)
    history.add([1.0], first=10, commit_date=START + timedelta(days=45))
    assert history.api.alerts(check=True).exit_code == 1


def test_accepting_all_before_a_commit_leaves_a_failure_open(history):
    history.add([1.0] * 6 + ["failed"] * 6)
    accept(history.project, Selection(None), None, [], "old news", history.commit(11))
    assert history.summary() == [(6, "failed", "open")]


def test_what_a_gate_saw_fail_is_still_to_be_measured(repository):
    history = MadeUpHistory(repository.root, [repository.commit(str(number)) for number in range(3)])
    history.add([1.0]).add([1.0, "failed"], first=1, origin="gate")
    planner = RunPlanner(history.project.store.read(COLUMNS), "H100", "host")
    commits = history.project.repository().first_parent_history("main")
    assert [len(planner.measured(commit)) for commit in commits] == [1, 1, 0]


@pytest.mark.parametrize(
    ("merge", "slowdown", "state"),
    [("--squash", 1.5, "accepted"), ("--no-ff", 1.5, "accepted"), ("--squash", 3, "open"), (None, 1.5, "open")],
)
def test_an_acceptance_in_a_pull_requests_text_follows_its_patch(repository, merge, slowdown, state):
    history = MadeUpHistory(repository.root, [])
    history.commits += [repository.commit("Start", {".gitignore": ".perf-history/", "a.py": f"{n}\n"}) for n in "12"]
    repository.git("checkout", "-qb", "change")
    repository.commit("One", {"a.py": "3\n"})
    repository.commit("Two", {"b.py": "4\n"})
    case, change = CaseId(BENCHMARK, "{}"), Judgement("slower", 1.5, None, None, 4)
    verdict = CaseVerdict(
        case=case, verdict="accepted", reason="", unit="", base_value=1, head_value=1.5, change=change
    )
    base, head = map(history.project.repository().resolve, ("main", "change"))
    remember_acceptances(history.project, ("CI", "host"), base, head, "Perf-Accept: Gate -- exact now", [verdict])
    repository.git("checkout", "-q", "main")
    history.commits.append(repository.commit("Meanwhile", {"c.py": "5\n"}))
    if merge:
        repository.git("merge", merge, "--no-commit", "change")
    history.commits += [repository.commit("Land", {} if merge else {"a.py": "6\n"}), *map(repository.commit, "AB")]
    assert history.add([1.0] * 3 + [slowdown] * 3).summary() == [(3, "slower", state)]


def accept_in_text(history, change, text="Perf-Accept: Gate -- intended", ends=None):
    """By default the last commit, as a gate on the nightly machine does it."""
    verdict = CaseVerdict(
        case=CaseId(BENCHMARK, "{}"), verdict="accepted", reason="", unit="", base_value=1, head_value=1, change=change
    )
    base, head = map(history.project.repository().resolve, ends or history.commits[-2:])
    remember_acceptances(history.project, ("H100", "host"), base, head, text, [verdict])


@pytest.mark.parametrize(
    ("texts", "picked", "state"),
    [("+", 2, "accepted"), ("+", 1, "open"), ("+-", 2, "open"), ("+-+", 2, "accepted")],
    ids=["rebased", "one commit of two", "withdrawn", "given again"],
)
def test_an_acceptance_needs_the_whole_change_and_its_newest_text(repository, texts, picked, state):
    history = MadeUpHistory(repository.root, [])
    history.commits += [repository.commit("Start", {".gitignore": ".perf-history/", "a.py": name}) for name in "123"]
    repository.git("checkout", "-qb", "change")
    own = [repository.commit(name, {name: name}) for name in ("b.py", "c.py")]
    for sign in texts:
        text = "Perf-Accept: Gate -- intended" if sign == "+" else "Nothing is slower now."
        accept_in_text(history, Judgement("slower", 1.5, None, None, 4), text, ("main", "change"))
    repository.git("checkout", "-q", "main")
    for commit in own[:picked]:
        repository.git("cherry-pick", "--no-commit", commit)
        history.commits.append(repository.commit("Land"))
    history.commits += map(repository.commit, "AB")
    assert history.add([1.0] * 3 + [1.5] * (picked + 2)).summary() == [(3, "slower", state)]


def test_the_same_edit_in_another_place_is_not_accepted_too(repository):
    source, history = "def f():\n    x = {}\n\ndef g():\n    x = {}\n", MadeUpHistory(repository.root, [])
    for values in (1, 1), (2, 1), (2, 2):
        history.commits.append(
            repository.commit("Edit", {".gitignore": ".perf-history/", "a.py": source.format(*values)})
        )
        if values == (2, 1):
            accept_in_text(history, Judgement("slower", 1.5, None, None, 4))
        history.commits += map(repository.commit, "ABCD")
    history.add([1.0] * 5 + [1.5] * 5 + [2.25] * 5)
    assert history.summary() == [(5, "slower", "accepted"), (10, "slower", "open")]


def test_an_accepted_removal_stays_at_its_commit(repository):
    history = MadeUpHistory(repository.root, [])
    history.commits += [repository.commit("Edit", {".gitignore": ".perf-history/", "a.py": name}) for name in "123"]
    accept_in_text(history, None)
    history.commits.append(repository.commit("Innocent"))
    history.add([1.0] * 2, full_suite=True).add([1.0] * 4, benchmark="Other", full_suite=True)
    assert history.summary() == [(2, "missing", "accepted")]
