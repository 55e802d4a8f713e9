"""A series that stays worse than it once was has an alert that covers the loss, and a loss that is undone has none."""

import json
import math
import os
import random
from dataclasses import dataclass, field

import pytest

from perf_history.report.alerts.wording import headline
from tests.support.history import noisy

SERIES = int(os.environ.get("GUARANTEE_SERIES", 300))
LASTING = 3
# Beside the threshold, in standard deviations. A level of three points is itself known only roughly.
NOISE_ALLOWANCE = 6


@dataclass
class Story:
    """What really happened, as logarithms by commit. The workload is no part of anybody's loss."""

    noise: float
    code: list = field(default_factory=list)
    compiler: list = field(default_factory=list)
    workload: list = field(default_factory=list)
    spikes: list = field(default_factory=list)

    def stay(self, points, code=0.0, compiler=0.0, workload=0.0):
        for levels, shift in ((self.code, code), (self.compiler, compiler), (self.workload, workload)):
            levels += [(levels[-1] if levels else 0.0) + shift] * points

    def loss(self):
        levels = [code + compiler for code, compiler in zip(self.code, self.compiler, strict=True)]
        seen = [math.inf if at in self.spikes else level for at, level in enumerate(levels)]
        return levels[-1] - min(max(seen[at : at + LASTING]) for at in range(len(levels) - LASTING))


def shift(rng):
    return rng.uniform(0.15, 0.9)


def any_story(rng):
    story = Story(rng.choice([0.002, 0.01, 0.02]))
    story.stay(rng.randint(8, 30))
    last = shift(rng)
    for _ in range(rng.randint(1, 6)):
        kind = rng.choice(["code"] * 4 + ["revert", "revert", "compiler", "workload"])
        size = -last if kind == "revert" else shift(rng) * rng.choice([1, 1, -1])
        last = size if kind in ("code", "revert") else last
        story.stay(rng.choice([1, 2, 3, 4, 5, 8, 20]), **{"code" if kind == "revert" else kind: size})
    story.stay(rng.randint(10, 25))
    return story


def reverted_story(rng):
    story = Story(rng.choice([0.002, 0.01, 0.02]))
    story.stay(rng.randint(8, 30))
    for _ in range(rng.randint(1, 3)):
        sizes = [shift(rng) for _ in range(rng.randint(1, 2))]
        for size in sizes:
            story.stay(rng.choice([1, 2, 3, 4, 5, 8, 20]), code=size)
        if rng.random() < 0.3:
            story.stay(rng.choice([3, 8]), workload=shift(rng) * rng.choice([1, -1]))
        for size in sizes[::-1]:
            story.stay(rng.choice([1, 2, 3, 4, 5, 8, 20]), code=-size)
    story.stay(rng.randint(10, 25))
    return story


def told(history, make, seed):
    """Each story, with its cases that are open and slower. As `run` does, it measures one commit under both setups."""
    rng = random.Random(seed)
    stories, again = [make(rng) for _ in range(SERIES)], []
    with history.in_one_file():
        for number, story in enumerate(stories):

            def measured(at, setup, story=story):
                level = story.code[at] + story.compiler[setup] + story.workload[setup]
                return 1e-3 * math.exp(level + rng.gauss(0, story.noise))

            commits = range(len(story.code))
            spikes = story.spikes = rng.sample(commits, rng.randint(0, 2))
            values = [measured(at, at) * (rng.uniform(1.2, 2) if at in spikes else 1) for at in commits]
            setups = {
                "toolchain": [json.dumps({"cc": level}) for level in story.compiler],
                "benchmark_version": list(map(str, story.workload)),
            }
            history.add(values, benchmark=f"op{number}", **setups)
            for at in commits[1:]:
                if any(texts[at - 1] != texts[at] for texts in setups.values()):
                    # The night before, a jump at the newest commit was measured again, and so is the new setup's.
                    for setup in (at - 1, at, at):
                        own = {name: texts[setup] for name, texts in setups.items()}
                        again.append(([measured(at - 1, setup)], {"first": at - 1, "benchmark": f"op{number}", **own}))
        for values, columns in again:
            history.add(values, **columns)
    cases = [
        case
        for alert in history.alerts()
        for case in alert.cases
        if alert.fails_check and case.state == "open" and case.cause != "benchmark"
    ]
    return [(story, [case for case in cases if case.key.benchmark == f"op{n}"]) for n, story in enumerate(stories)]


def test_no_lasting_loss_is_silent(history):
    stories = told(history, any_story, seed=1)
    assert sum(story.loss() > 0.3 for story, _ in stories) > SERIES / 2
    silent = [
        (number, round(story.loss(), 2), [(case.span.last, round(math.log(case.ratio), 2)) for case in cases])
        for number, (story, cases) in enumerate(stories)
        if story.loss() - sum(math.log(case.ratio) for case in cases) > math.log(1.05) + NOISE_ALLOWANCE * story.noise
    ]
    assert silent == []


def test_no_loss_that_was_fully_reverted_is_open(history):
    stories = told(history, reverted_story, seed=2)
    assert [(number, cases[0].span.last) for number, (_, cases) in enumerate(stories) if cases] == []


def open_losses(history):
    return [(alert.commit, round(alert.ratio, 1)) for alert in history.alerts() if alert.fails_check]


@pytest.mark.parametrize(
    ("levels", "at", "ratio"),
    [
        pytest.param([1] * 10 + [0.8] * 5 + [2] * 4, 15, 2.5, id="after a speed-up"),
        pytest.param([1] * 15 + [0.5] * 4 + [1] * 15, 19, 2, id="a speed-up is lost again"),
        pytest.param([1] * 15 + [1.5] * 3 + [1] * 2 + [1.5] * 9, None, 1.5, id="a second landing"),
        pytest.param([1] * 9 + ([1.5] * 4 + [1] * 4) * 3 + [1.5] * 9, 33, 1.5, id="a fourth landing"),
        pytest.param([1] * 15 + [1.5] * 15 + [1], 15, 1.5, id="one good value is no recovery"),
        pytest.param([1] * 6 + [1.5] * 4 + [1.2] * 2, 6, 1.2, id="half mended in a short history"),
    ],
)
def test_nothing_hides_a_loss(history, levels, at, ratio):
    ((commit, size),) = open_losses(history.add(noisy(levels, 0.003)))
    assert size == ratio
    assert at is None or commit == history.commit(at)


def test_a_smaller_workload_mends_nothing_and_a_revert_under_it_does(history):
    history.add(noisy([1] * 15 + [1.5] * 15 + [0.75] * 15), benchmark_version=["1"] * 30 + ["2"] * 15)
    assert open_losses(history) == [(history.commit(15), 1.5)]
    assert open_losses(history.add(noisy([0.5] * 5), first=45, benchmark_version="2")) == []


def test_an_edit_of_the_benchmark_that_is_taken_back_has_recovered(history):
    history.add(noisy([1] * 15 + [2] * 15 + [1] * 15), benchmark_version=["1"] * 15 + ["2"] * 15 + ["1"] * 15)
    assert history.summary()[0] == (15, "slower", "recovered")


def test_a_rate_is_covered_too(history):
    history.add([100.0] * 9 + ([50.0] * 4 + [100.0] * 4) * 3 + [50.0] * 9, unit="GB/s")
    assert open_losses(history) == [(history.commit(33), 0.5)]


def test_size_and_count_are_those_of_the_cases_that_are_still_open(history):
    history.add([1] * 10 + [1.1] * 20, params={"shape": 0})
    for shape in (1, 2):
        history.add([1] * 10 + [3] * 10 + [1] * 10, params={"shape": shape})
    alert = history.alerts()[0]
    assert headline(alert).startswith("1 case of ops.Gate.track_time got slower (+10.0%)")
    assert [case.state for case in alert.cases] == ["open", "recovered", "recovered"]
