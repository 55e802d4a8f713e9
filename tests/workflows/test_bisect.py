from tests.support import toy

ONE_CASE = ("-K", "op=add and size=1")
BROKEN = {"toy/__init__.py": "raise ImportError('half-finished')"}
# 2% of noise between processes, the same in every run of the test.
NOISY_SUITE = """
    import pathlib, random, toy

    def track_latency(op):
        counter = pathlib.Path({!r})
        with counter.open("a") as file:
            file.write("x")
        return toy.latency(op, 1) * random.Random(counter.stat().st_size).gauss(1, 0.02)
    track_latency.params, track_latency.unit = ["add", "mul"], "seconds"
"""


def history(repository, costs, suite=toy.SUITE):
    """One commit per cost; None does not import."""
    first = toy.start(repository, suite=suite)
    return [first, *(repository.commit(f"Cost {cost}", toy.library(add=cost) if cost else BROKEN) for cost in costs)]


def test_finds_a_planted_commit_among_32_through_noise_and_commits_that_do_not_run(repository, tmp_path):
    costs = [100] * 20 + [120] * 12
    costs[15] = costs[23] = None
    commits = history(repository, costs, NOISY_SUITE.format(str(tmp_path / "calls")))
    document = repository.json("bisect", commits[0], commits[-1])
    assert document["commit"] == commits[21]
    assert (document["case"]["params"], document["case"]["verdict"]) == ({"param1": "add"}, "slower")
    assert commits[16] in document["skipped"]
    rows = toy.stored(repository)
    assert set(rows["origin"]) == {"bisect"}
    assert {commits[20], commits[21]} < set(rows["commit"])
    assert rows["commit"].nunique() <= 10


def test_says_so_when_there_is_no_change(repository, tmp_path):
    commits = history(repository, [100, 300, 100], NOISY_SUITE.format(str(tmp_path / "calls")))
    document = repository.json("bisect", commits[0], commits[-1])
    assert (document["commit"], document["conclusion"]) == (None, "There is no change between these commits.")


def test_blames_nobody_for_a_slow_creep(repository):
    commits = history(repository, [103, 106, 109, 112])
    document = repository.json("bisect", commits[0], commits[-1], *ONE_CASE)
    assert document["commit"] is None
    assert "spread over several commits" in document["conclusion"]


def test_names_every_candidate_when_the_step_hides_among_broken_commits(repository):
    commits = history(repository, [100, None, 50, 50])
    document = repository.json("bisect", commits[0], commits[-1], *ONE_CASE, exit_code=3)
    assert (document["commit"], document["candidates"]) == (None, commits[2:4])


def test_finds_where_a_case_began_to_fail(repository):
    commits = history(repository, [100, None, None])
    assert commits[2] in repository.perf_history("bisect", commits[0], commits[-1], *ONE_CASE).stdout
    assert "older commit first" in repository.perf_history("bisect", commits[-1], commits[0], exit_code=2).stderr
