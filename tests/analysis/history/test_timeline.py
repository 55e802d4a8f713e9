"""The order of commits, those off the branch, and what commit messages accept."""

import shlex

import pytest

from perf_history.model.selection import Selection
from perf_history.project.commits import full_name
from perf_history.project.history import analyse
from perf_history.report.alerts.wording import bisect_command, place
from perf_history.system.errors import UserError
from tests.support.history import START, MadeUpHistory
from tests.support.repository import ScratchRepository

STEP = [1.0] * 4 + [2.0] * 4


def with_commits(repository, count=8, messages=None):
    commits = [repository.commit((messages or {}).get(index, f"Commit {index}")) for index in range(count)]
    return MadeUpHistory(repository.root, commits)


def off_branch(history):
    return [entry.hash for entry in analyse(history.project).history.timeline.off_branch]


def test_history_order_wins_over_dates_and_time_zones(repository):
    dates = [f"2025-03-{28 - index}T12:00:00{'+14' if index % 2 else '-11'}:00" for index in range(8)]
    history = MadeUpHistory(repository.root, [repository.commit("Work", date=date) for date in dates])
    history.add(STEP, commit_date=[START.replace(day=28 - index) for index in range(8)])
    assert history.summary() == [(4, "slower", "open")]


def test_an_amended_commit_is_kept_but_disturbs_nothing(repository):
    history = with_commits(repository).add([1.0] * 7 + [5.0])
    repository.git("commit", "--amend", "--allow-empty", "-m", "Better")
    assert (history.alerts(), off_branch(history)) == ([], history.commits[-1:])


def test_a_fresh_clone_recognises_an_amended_commit_by_its_subject(repository):
    history = with_commits(repository).add([1.0] * 7)
    date = history.project.repository().resolve("HEAD").date
    history.add([5.0], commit="f" * 40, commit_date=date, commit_subject="Commit 7")
    assert (history.alerts(), off_branch(history)) == ([], ["f" * 40])


def test_a_merged_side_branch_changes_the_history_at_its_merge(repository):
    history = with_commits(repository, 4)
    repository.git("checkout", "-q", "-b", "side")
    side = repository.commit("Slow\n\nPerf-Accept: Gate -- more accurate")
    repository.git("checkout", "-q", "main")
    history.commits.append(repository.commit("Meanwhile"))
    repository.git("merge", "--no-ff", "-m", "Merge", "side")
    history.commits += [repository.git("rev-parse", "HEAD"), repository.commit("Later"), repository.commit("Last")]
    history.add([1.0] * 5 + [2.0] * 3).add([2.0], commit=side)
    assert (history.summary(), off_branch(history)) == ([(5, "slower", "accepted")], [side])


def test_a_shallow_clone_still_has_the_older_history(repository, tmp_path):
    dates = [START.replace(day=1 + index) for index in range(8)]
    commits = [repository.commit("Work", date=date.isoformat()) for date in dates]
    clone = ScratchRepository(tmp_path / "clone")
    clone.git("pull", "-q", "--depth=2", repository.root.as_uri(), "main")
    assert MadeUpHistory(clone.root, commits).add(STEP, commit_subject="Work").summary() == [(4, "slower", "open")]


def test_short_hashes_find_their_commits(repository):
    history = with_commits(repository)
    history.add(STEP, commit=[commit[:8] for commit in history.commits], commit_date=None)
    assert history.summary() == [(4, "slower", "open")]


def test_a_prefix_that_fits_two_commits_lists_both():
    stored = {"abcd1111", "abcd2222"}
    assert full_name("ABCD2", stored, None) == "abcd2222"
    with pytest.raises(UserError, match="abcd1111, abcd2222"):
        full_name("abcd", stored, None)


@pytest.mark.parametrize("origin", ["gate", "bisect"])
def test_trials_of_commits_that_git_does_not_know_stay_out(history, origin):
    assert history.add([1.0] * 10).add([5.0], first=10, origin=origin).alerts() == []


def test_a_gate_with_a_pull_requests_suite_leaves_its_base_alone(repository):
    history = with_commits(repository)
    history.add([1.0], first=6, origin="gate", benchmark="only.InThePullRequest")
    history.add([1.0] * 8, benchmark_version="1", full_suite=True)
    history.add([9.0], first=7, origin="gate", benchmark_version="2")
    assert history.alerts() == []


def test_skipped_commits_give_a_range_and_a_bisect_that_narrows_it(repository):
    history = with_commits(repository, 12)
    case = {"benchmark": "ops.Gate (fused)", "params": {"name": "it's"}}
    (alert,) = history.add([1.0] * 4 + [None] * 4 + [2.0] * 4, **case).alerts()
    assert place(alert) == f"in one of the 5 commits {history.commit(3)[:8]}..{history.commit(8)[:8]}"
    *words, expression, flag, config = shlex.split(bisect_command(alert))
    assert [flag, config] == ["--config", str(history.project.settings.path)]
    assert words == ["perf-history", "bisect", history.commit(3)[:12], history.commit(8)[:12], "-K"]
    assert alert.cases[0].case in Selection(expression)
    (narrowed,) = history.add([1.0, 2.0], first=5, origin="bisect", **case).alerts()
    assert (narrowed.commit, bisect_command(narrowed)) == (history.commit(6), None)


@pytest.mark.parametrize(
    ("at", "trailer", "state"),
    [
        (4, "Perf-Accept: Gate and hidden=1 -- more accurate", "accepted"),
        (4, "Perf-Accept: hidden=2 -- another shape", "open"),
        (4, "Perf-Accept: Gate", "open"),
        (3, "Perf-Accept: Gate -- the commit before", "open"),
        (5, "Perf-Accept: Gate -- the commit after", "open"),
    ],
)
def test_a_trailer_covers_its_own_commit_and_cases_only(repository, at, trailer, state):
    history = with_commits(repository, messages={at: f"Change\n\n{trailer}"})
    assert history.add(STEP, params={"hidden": 1}).summary() == [(4, "slower", state)]


@pytest.mark.parametrize(("status", "expected"), [("skipped", ("missing", "accepted")), ("wrong", ("failed", "open"))])
def test_a_trailer_accepts_a_removal_but_no_failure(repository, status, expected):
    history = with_commits(repository, 3, {2: "Drop it\n\nPerf-Accept: Gate -- unused"})
    assert history.add([1.0, 1.0, status]).summary() == [(2, *expected)]


def test_an_acceptance_may_name_annotated_tags(repository):
    history = with_commits(repository).add(STEP)
    repository.git("tag", "-a", "v1", "-m", "v1", history.commit(1))
    repository.git("tag", "-a", "v2", "-m", "v2", history.commit(6))
    history.triage.write_text(
        '[[accept]]\nprevious_commit = "v1"\ncommit = "v2"\ndirection = "slower"\nreason = "new format"\n'
        'cases = [{machine = "H100", env = "host", benchmark = "ops.Gate.track_time"}]\n'
    )
    assert history.summary() == [(4, "slower", "accepted")]
