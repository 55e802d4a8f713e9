import json
from pathlib import Path

import pytest

from perf_history import Project
from perf_history.formats.jsonl import jsonl_case
from perf_history.measure.suites import discovery
from perf_history.model.measurement import Measurement
from perf_history.store.folder import Store
from perf_history.workflows.compare import read_result_file
from tests.support import toy
from tests.support.history import commit_at
from tests.support.places import SHARED

A5_BASELINE = SHARED / "data/a5_baseline.jsonl"
OLD, NEW = "abcd" + "1" * 36, "abcd" + "2" * 36


def row(commit, rounds=(1.0, 1.0, 1.0), **more):
    fields = {"run_id": "r", "origin": "run", "machine": "card", "env": "host", "benchmark": "op", "params": "{}"}
    fields |= {"status": "ok", "unit": "seconds", "value": sorted(rounds)[len(rounds) // 2]}
    return Measurement(commit=commit, samples=[[value] for value in rounds], **{**fields, **more})


@pytest.fixture
def compare(repository):
    def run(rows, *arguments, exit_code=0):
        Store(repository.store).add(rows)
        done = repository.perf_history(
            "compare", *arguments, "--store", repository.store, "--json", exit_code=exit_code
        )
        return done.stderr if exit_code == 2 else json.loads(done.stdout)

    return run


def test_measured_commits_even_amended_or_tagged_ones(repository):
    toy.start(repository)
    repository.git("tag", "-a", "v1", "-m", "Release")
    slow = repository.commit("Slow", toy.library(add=130))
    repository.perf_history("run")
    repository.git("commit", "-q", "--amend", "-m", "Reworded\n\nPerf-Accept: op=add -- wanted")
    document = repository.json("compare", "v1", slow[:10], exit_code=1)
    assert (toy.verdicts(document)["add", 2], toy.verdicts(document)["mul", 2]) == ("slower", "same")
    assert "perf-history run HEAD" in repository.perf_history("compare", "v1", "HEAD", exit_code=2).stderr
    repository.perf_history("run")
    assert toy.verdicts(repository.json("compare", "v1", "HEAD"))["add", 2] == "accepted"


def test_an_exported_baseline_is_judged_by_thresholds_and_what_it_lacks_is_listed(repository, tmp_path):
    toy.start(repository)
    repository.perf_history("run", "-K", "size=1")
    baseline = tmp_path / "baseline.jsonl"
    baseline.write_text(repository.perf_history("export", "--format", "jsonl").stdout)
    repository.commit("Slow", toy.library(add=130))
    repository.perf_history("run", "HEAD")
    document = repository.json("compare", baseline, "HEAD", exit_code=1)
    assert toy.verdicts(document) == {("add", 1): "slower", ("mul", 1): "same", ("add", 2): "new", ("mul", 2): "new"}
    assert "thresholds alone" in document["notes"][0]
    assert document["cases"][0]["low"] is None
    assert toy.verdicts(repository.json("compare", "HEAD", baseline))["add", 1] == "faster"


def test_a_baseline_line_finds_the_case_that_declares_its_name(compare, tmp_path):
    line = {"kernel": "scale", "operation": "fwd", "params": {"hc": 4, "hidden": 64}, "cluster": "a5", "time_us": 10}
    (tmp_path / "base.jsonl").write_text(json.dumps(line))
    identity = json.dumps({"kernel": "scale", "operation": "fwd", "params": {"hc": 4}})
    ours = row(NEW, [2e-5] * 3, params='{"hidden": 64}', jsonl_identity=identity, method="device:ours")
    (case,) = compare([ours], tmp_path / "base.jsonl", NEW, exit_code=1)["cases"]
    assert (case["benchmark"], case["params"], case["ratio"]) == ("op", {"hidden": 64}, pytest.approx(2))
    assert "No case is on both sides" in compare([row(OLD)], tmp_path / "base.jsonl", OLD, exit_code=2)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("device:npu-profiler/cold-l2=driver/span", ["undecided", "undecided", "slower", "same"]),
        ("device:cuda-profiler/cold-l2/1", ["slower", "slower", "slower", "same"]),
    ],
)
def test_an_offset_between_two_clocks_of_an_ascend_card_fails_nothing(repository, tmp_path, method, expected):
    times_us = [(1.3, 2.9), (100, 114), (100, 116), (500, 505)]
    lines = [{"kernel": "op", "params": {"n": n}, "time_us": theirs} for n, (theirs, _) in enumerate(times_us)]
    (baseline := tmp_path / "baseline.jsonl").write_text("\n".join(map(json.dumps, lines)))
    rows = [row(NEW, [ours * 1e-6], params=f'{{"n": {n}}}', method=method) for n, (_, ours) in enumerate(times_us)]
    Store(repository.store).add(rows)
    project = Project(store=repository.store)

    result = project.compare(str(baseline), NEW)

    assert [case.verdict for case in sorted(result.cases, key=lambda one: one.case)] == expected
    assert ("unknown offset" in result.to_text()) == ("npu" in method)
    assert project.compare(NEW, str(baseline), select="n=0").cases[0].verdict == expected[0].replace("slower", "faster")
    assert project.compare(str(baseline), NEW, select="n=0").exit_code == ("cuda" in method)


@pytest.mark.parametrize(
    ("their_method", "times_us", "is_file_first", "conclusion"),
    [
        (None, (1.3, 11), True, "Passed, but with 1 case possibly slower: 1 undecided"),
        (None, (5, 5), True, "Passed: 1 same"),
        (None, (5, 5), False, "Passed, but with 1 case possibly slower: 1 undecided"),
        (None, (500, 500), False, "Passed: 1 same"),
        ("device:npu-profiler/cold-l2=driver/span", (1.3, 2.9), True, "Passed, but with 1 case possibly slower"),
        ("device:npu-mspti/cold-l2=driver/span", (1.3, 2.9), True, "Failed: 1 slower"),
    ],
)
def test_each_case_has_its_own_clocks_and_no_offset_hides_behind_a_plain_pass(
    repository, tmp_path, their_method, times_us, is_file_first, conclusion
):
    ours = "device:npu-mspti/cold-l2=driver/span"
    lines = [
        {"kernel": "op", "params": {"n": n}, "time_us": times_us[0], "perf_history": {"method": method}}
        for n, method in enumerate([their_method, ours])
    ]
    (baseline := tmp_path / "baseline.jsonl").write_text("\n".join(map(json.dumps, lines)))
    Store(repository.store).add([row(NEW, [times_us[1] * 1e-6], params=f'{{"n": {n}}}', method=ours) for n in (0, 1)])
    sides = (str(baseline), NEW) if is_file_first else (NEW, str(baseline))

    assert Project(store=repository.store).compare(*sides, select="n=0").to_dict()["conclusion"].startswith(conclusion)


@pytest.mark.skipif(not A5_BASELINE.exists(), reason="the A5 baseline is not beside this checkout")
def test_every_line_of_the_a5_baseline_matches_a_case_of_our_suites(monkeypatch):
    modules, problems = discovery.import_suite(Path("asv_bench"))
    monkeypatch.setattr("perf_history.KernelSuite.device", "npu")
    cases = discovery.make_catalog(modules, problems).cases.values()
    ours = {jsonl_case(*case.id, json.dumps(case.benchmark.jsonl_identity)) for case in cases}
    lines = read_result_file(A5_BASELINE)
    theirs = set(map(jsonl_case, lines["benchmark"], lines["params"], lines["jsonl_identity"]))
    assert len(theirs) == 36
    assert set(theirs) <= ours


def test_two_machines_at_one_commit(compare):
    rows = [row(OLD), row(OLD, [2.0] * 3, machine="slow card"), row(NEW, machine="third")]
    document = compare(rows, OLD, "--machine", "card", "--machine", "slow card", exit_code=1)
    assert (document["machine"], document["cases"][0]["ratio"]) == ("slow card against card", pytest.approx(2))
    assert document["cases"][0]["reason"] == "measured on different machines"
    assert "Which machine?" in compare([], OLD, NEW, exit_code=2)


def test_a_prefix_that_fits_two_commits_lists_both(compare):
    message = compare([row(OLD), row(NEW)], "abcd", NEW, exit_code=2)
    assert OLD in message
    assert NEW in message


def test_noise_and_changes_of_benchmark_or_method_are_not_called_slower(compare):
    rows = [
        row(OLD, benchmark=name, benchmark_version="1", method="a") for name in ("noisy", "edited", "retimed", "driver")
    ]
    rows += [
        row(NEW, [0.9, 1.1, 1.4], benchmark="noisy"),
        row(NEW, [2.0] * 3, benchmark="edited", benchmark_version="2"),
        row(NEW, [2.0] * 3, benchmark="retimed", method="b"),
        row(OLD, benchmark="driver", toolchain='{"driver": "1"}'),
        row(NEW, [2.0] * 3, benchmark="driver", toolchain='{"driver": "2"}'),
    ]
    cases = {
        case["benchmark"]: (case["verdict"], case["cause"]) for case in compare(rows, OLD, NEW, exit_code=1)["cases"]
    }
    assert cases == {
        "noisy": ("undecided", None),
        "edited": ("undecided", "benchmark"),
        "retimed": ("undecided", "method"),
        "driver": ("slower", "toolchain"),
    }


@pytest.mark.parametrize(("failed_under", "verdict"), [("1", "slower"), ("3", "failed")])
def test_a_later_failure_does_not_hide_a_slowdown_under_the_setup_that_both_sides_have(history, failed_under, verdict):
    drivers = {version: f'{{"driver": "{version}"}}' for version in "123"}
    history.add([1.0, 1.2], toolchain=drivers["1"]).add([1.2], toolchain=drivers["2"])
    history.add(["failed"], first=1, toolchain=drivers[failed_under])
    assert history.api.compare(commit_at(0), commit_at(1)).counts() == {verdict: 1}


def test_an_absent_case_is_missing_only_after_a_run_of_the_whole_suite(compare):
    assert toy.verdicts(compare([row(OLD), row(OLD, benchmark="gone"), row(NEW)], OLD, NEW))["gone"] == "skipped"
    assert toy.verdicts(compare([row(NEW, full_suite=True)], OLD, NEW, exit_code=3))["gone"] == "missing"


def test_a_stored_time_of_zero_is_a_failure_and_an_empty_name_is_refused(compare):
    assert toy.verdicts(compare([row(OLD), row(NEW, [0.0])], OLD, NEW, exit_code=3)) == {"op": "failed"}
    assert "is empty" in compare([], OLD, "", exit_code=2)
