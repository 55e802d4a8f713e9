import pytest

from perf_history.fleet.shard import Shard
from perf_history.system.errors import UserError
from tests.fleet import doubles


def test_shards_cover_the_new_commits_once_even_when_one_starts_late_and_one_is_lost(repository, tmp_path):
    commits = doubles.numbered_commits(repository, tmp_path / "log", 9)

    def run(*arguments):
        return [commits.index(commit) for commit in repository.json("run", "--rounds", "1", *arguments)["commits"]]

    assert run(commits[1]) == [1]
    assert run("--shard", "3/3") == [2, 5, 8]
    assert run("--shard", "1/3") == [3, 6]
    assert run() == [4, 7]
    assert doubles.stored_numbers(repository, commits) == list(range(1, 9))


@pytest.mark.parametrize("text", ["0/4", "5/4", "1/0", "2", "", "-1/4", "1/4/2", "1.5/4", "1/9999999"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match="write I/N"):
        Shard.parse(text)
