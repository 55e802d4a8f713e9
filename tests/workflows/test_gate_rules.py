"""The gate's rules for a change that edits how it is measured. Nothing is measured here."""

from dataclasses import replace

import pytest

from perf_history.analysis.verdicts.cases import (
    after_second_opinion,
    apply_acceptances,
    held_to_base,
    verdict_without_ratio,
)
from perf_history.analysis.verdicts.ratio import Judgement
from perf_history.model.acceptance import parse_acceptances
from perf_history.model.case import CaseId
from perf_history.model.limits import Limits
from perf_history.model.measurement import Measurement
from perf_history.project.workspace import Workspace
from perf_history.results.comparison import ComparisonResult
from perf_history.system.git import Repository
from perf_history.workflows.gate.change import GatedChange
from tests.support import toy
from tests.support.repository import ScratchRepository

CONFIG = "asv.conf.json"
TIGHT = toy.config(threshold="2%")[CONFIG]
LOOSE = toy.config(
    threshold="900%", min_delta_us=1e6, overrides={"op": {"threshold": "900%"}}, higher_is_better=["seconds"]
)[CONFIG]


def change_of(repository, config=CONFIG):
    return GatedChange(Workspace.open(repository.root / config, None), Repository(repository.root), "main", None)


def start(repository, files=None):
    repository.commit("Start", {"benchmarks/__init__.py": "", **({CONFIG: TIGHT} if files is None else files)})
    repository.git("checkout", "-q", "-b", "feature")


@pytest.mark.parametrize(
    ("before", "edit", "config", "threshold"),
    [
        ({"perf.json": TIGHT}, {"perf.json": None, CONFIG: LOOSE}, CONFIG, 0.02),
        ({"perf.conf": TIGHT}, {"perf.conf": None, CONFIG: {**LOOSE, "benchmark_dir": "other"}}, CONFIG, 0.02),
        ({"perf.json": TIGHT}, {"ci/new.json": {**LOOSE, "benchmark_dir": "../benchmarks"}}, "ci/new.json", 0.02),
        ({CONFIG: toy.config(treshold="2%")[CONFIG]}, {CONFIG: LOOSE}, CONFIG, 0.05),
        ({}, {CONFIG: LOOSE}, CONFIG, 0.05),
    ],
    ids=["renamed", "renamed with its suite", "copied", "unreadable", "absent"],
)
def test_the_limits_are_the_bases_or_else_the_defaults(repository, before, edit, config, threshold):
    start(repository, before)
    repository.commit("Loosen", edit)
    change = change_of(repository, config)
    assert change.base_settings.limits.for_case("op", {}, "seconds", None) == Limits(threshold, 0)
    assert ("no limit looser than its default" in " ".join(change.notes)) == (threshold == 0.05)


@pytest.mark.parametrize("name", [CONFIG, "perf.json"])
@pytest.mark.parametrize("flaw", ['"perf_history": {"treshold": 1}}', '"project": '], ids=["a typo", "cut off"])
def test_an_unreadable_configuration_still_names_the_bases_suite(repository, name, flaw):
    text = '{// "benchmark_dir": "old",\n"benchmark_dir": "perf", "matrix": {"env": {"N": ["9"]}}, ' + flaw
    start(repository, {name: text, "perf/__init__.py": ""})
    moved = {"perf/__init__.py": None, "moved/__init__.py": "", name: None}
    repository.commit("Move", {**moved, CONFIG: {**LOOSE, "benchmark_dir": "moved"}})
    change = change_of(repository)
    assert (change.base_settings.benchmark_dir.name, change.alters_suite) == ("perf", True)
    assert change.alters_matrix == ("treshold" in flaw)


def test_a_new_suite_beside_another_has_its_own_limits(repository):
    start(repository)
    repository.commit("Add", {f"more/{CONFIG}": LOOSE, "more/benchmarks/__init__.py": ""})
    assert change_of(repository, f"more/{CONFIG}").base_settings.limits.threshold == 9


def test_a_data_file_alters_the_suite(repository):
    start(repository)
    repository.write({"benchmarks/__pycache__/ops.pyc": "", "README": ""})
    assert not change_of(repository).alters_suite
    repository.write({"benchmarks/limits.json": "{}"})
    assert change_of(repository).alters_suite


def test_the_suite_and_the_configuration_are_followed_into_a_submodule(repository, tmp_path):
    origin = ScratchRepository(tmp_path / "perf")
    origin.commit("Start", {"benchmarks/__init__.py": "", CONFIG: {**TIGHT, "repo": ".."}})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(origin.root), "perf")
    start(repository, {})
    inner = ScratchRepository(repository.root / "perf")
    inner.commit("Loosen", {CONFIG: {**LOOSE, "repo": ".."}})
    repository.commit("Bump")
    change = change_of(repository, f"perf/{CONFIG}")
    assert (change.base_has_suite, change.suite_edits, change.base_settings.limits.threshold) == (True, [], 0.02)
    inner.write({"benchmarks/new.py": ""})
    assert change_of(repository, f"perf/{CONFIG}").suite_edits == ["perf/benchmarks/new.py"]


CASE, RUNS = CaseId("op", "{}"), Measurement.of_round([1.0])


def failing(reason):
    return Measurement(status="failed", reason=reason)


def compared(finding, **more):
    change = Judgement(finding=finding, ratio=1.1, low=1.01, high=1.2, rounds=4, **more)
    return replace(verdict_without_ratio(CASE, RUNS, RUNS), verdict=finding, change=change)


def report(cases, **more):
    return ComparisonResult(base="a", head="b", machine="m", threshold=0.05, cases=cases, command="", **more)


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [
        ("OSError: libtoy.so: cannot open", "uncompared"),
        ("FileNotFoundError: [Errno 2]", "uncompared"),
        ("ImportError", "uncompared"),
        ("RuntimeError: Error building extension 'toy' (ops.py:3)", "uncompared"),
        ("subprocess.CalledProcessError: Command 'make' returned 2", "uncompared"),
        ("TypeError: 'builtin_function_or_method' object is not subscriptable (ops.py:3)", "new"),
        ("RuntimeError: the shapes differ (build.py:3)", "new"),
    ],
)
def test_a_base_that_lacks_a_file_or_cannot_build_it_is_uncompared(reason, verdict):
    assert verdict_without_ratio(CASE, failing(reason), RUNS).verdict == verdict


def test_a_base_that_fails_in_the_second_opinion_clears_no_slowdown():
    assert (
        after_second_opinion(compared("slower"), verdict_without_ratio(CASE, failing("no"), RUNS)).verdict == "slower"
    )


@pytest.mark.parametrize(
    ("own", "rewritten"),
    [
        (compared("same"), [CASE]),
        (replace(compared("same"), base_value=0.1), []),
        (verdict_without_ratio(CASE, failing("KeyError"), RUNS), []),
    ],
    ids=["rewritten", "a smaller workload on the base", "each side runs only in its own way"],
)
def test_another_workload_that_cannot_be_held_to_the_bases_fails_until_accepted(own, rewritten):
    (held,) = held_to_base([own], [verdict_without_ratio(CASE, RUNS, failing("AttributeError"))], "it", rewritten)
    assert (report([held]).exit_code, held.can_be_intended) == (3, True)
    assert "Alter the workload in a change of its own" in report([held]).to_dict()["conclusion"]


def test_a_case_that_the_base_skips_is_no_addition():
    assert report([verdict_without_ratio(CASE, Measurement(status="skipped"), RUNS)]).exit_code == 3


@pytest.mark.parametrize("reason", ["timed out after 60 s", "MemoryError", "torch.OutOfMemoryError: CUDA"])
def test_running_out_of_time_or_memory_on_the_bases_workload_fails_until_accepted(reason):
    (held,) = held_to_base([compared("same")], [verdict_without_ratio(CASE, RUNS, failing(reason))], "it")
    assert report([held]).exit_code == 3
    acceptances, _ = parse_acceptances("Perf-Accept: op -- too large now", "here")
    assert report([apply_acceptances(held, acceptances)]).exit_code == 0


@pytest.mark.parametrize(
    ("by_base", "doubt", "strict_exit_code"),
    [
        (verdict_without_ratio(CASE, RUNS, failing("AttributeError")), "compared only with the change's own", 0),
        (compared("undecided", is_suspect=True, is_probably_worse=True), "probably slower", 1),
    ],
)
def test_a_doubt_from_the_bases_suite_reaches_the_headline(by_base, doubt, strict_exit_code):
    held = held_to_base([compared("same")], [by_base], "it")
    assert report(held).to_dict()["conclusion"].startswith(f"Passed, but with 1 case {doubt}")
    assert report(held, strict=True).exit_code == strict_exit_code


@pytest.mark.parametrize("own", [[], [verdict_without_ratio(CASE, None, None)]], ids=["absent", "skipped"])
def test_a_matrix_that_drops_a_case_does_not_drop_its_slowdown(own):
    assert report(held_to_base(own, [compared("slower")], "it")).exit_code == 1
