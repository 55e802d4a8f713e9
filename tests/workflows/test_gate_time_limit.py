"""A gate that runs out of time reports what it has."""

from collections import Counter
from types import SimpleNamespace

import pytest

from perf_history import Project, UserError
from perf_history.workflows.gate import time_limit
from tests.support import toy


@pytest.mark.parametrize(
    ("last_step", "verdicts"),
    [
        (("preparing 4 cases of the head", 0), {"skipped": 4}),
        (("rounds 1-2 of each side, 4 cases", 6), {"skipped": 2, "failed": 2}),
        (("rounds 3-4 of each side, 2 cases", 3), {"slower": 2, "failed": 2}),
    ],
)
def test_the_rounds_that_both_sides_finished_are_judged(repository, monkeypatch, last_step, verdicts):
    toy.start(repository)
    repository.write(toy.library(add=130, mul=None))
    steps = []
    monkeypatch.setattr(time_limit, "time", SimpleNamespace(monotonic=lambda: 61 * (last_step in steps)))

    result = Project(repository.root / "asv.conf.json").gate(
        "main", device="cpu", time_limit=60, progress=lambda step: steps.append((step.message, step.done))
    )

    assert (steps[-1], result.exit_code) == (last_step, 3)
    assert Counter(case.verdict for case in result.cases) == verdicts
    assert "ran out of time after 60 s" in result.to_markdown()
    assert not repository.store.exists()


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "soon"])
def test_a_bad_limit_is_refused(repository, seconds):
    with pytest.raises(UserError, match="time_limit"):
        Project(store=repository.store).gate("main", time_limit=seconds)
