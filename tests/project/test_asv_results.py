import json
import math
import shutil
import subprocess
import sys
from datetime import timedelta

import pytest

from perf_history.formats.asv.reading import TreeReader
from perf_history.project.workspace import Workspace
from tests.support.results import (
    BENCHMARK,
    START,
    ResultsFolder,
    commit_hash,
    describe,
    outcomes,
    project_in,
    stored_row,
)

SMALL, LARGE = '{"hidden": 2048}', '{"hidden": 4096}'
AXES = [["2048", "4096"]]


@pytest.fixture
def project(tmp_path):
    return project_in(tmp_path / "project")


@pytest.fixture
def results(project):
    folder = ResultsFolder(project.settings.results_dir)
    folder.list_benchmark(hidden=[2048, 4096])
    return folder


def taken_in(project):
    assert project.asv_results.pull() == []
    return outcomes(project.store.read())


def export(project, unit="seconds", **axes):
    benchmarks = [describe(unit=unit, **(axes or {"hidden": [2048, 4096]}))]
    return project.asv_results.push([commit_hash(0)], "H100 PCIe", "host", benchmarks)


def test_nothing_happens_without_results_or_with_a_bare_store(project, tmp_path, monkeypatch):
    assert project.asv_results.pull() == []
    ResultsFolder(project.settings.results_dir).write(0, {"time_x": [[1.0], []]})
    monkeypatch.chdir(project.settings.folder)
    assert Workspace.open(None, tmp_path / "other").asv_results.pull() == []
    assert not project.store.folder.exists()
    assert not (tmp_path / "other").exists()


def test_a_restamped_row_adds_only_its_new_value(project, results):
    results.write(0, {BENCHMARK: [[1.0, None], AXES, "v1", 1000]})
    assert taken_in(project) == {SMALL: [1.0], LARGE: ["failed"]}
    results.write(0, {BENCHMARK: [[1.0, None], AXES, "v1", 2000]})
    assert taken_in(project) == {SMALL: [1.0], LARGE: ["failed"]}
    results.write(0, {BENCHMARK: [[1.0, 3.0], AXES, "v1", 3000]})
    assert taken_in(project) == {SMALL: [1.0], LARGE: [3.0, "failed"]}


def test_unchanged_files_are_not_read_again(project, results, monkeypatch):
    results.write(0, {BENCHMARK: [[1.0, 2.0], AXES]})
    taken_in(project)
    read = []
    blocks = TreeReader.blocks
    monkeypatch.setattr(TreeReader, "blocks", lambda self, source: read.append(source.path) or blocks(self, source))

    new = results.write(1, {BENCHMARK: [[1.0, 2.0], AXES]})

    assert taken_in(project) == taken_in(project) == {SMALL: [1.0, 1.0], LARGE: [2.0, 2.0]}
    assert read == [new]


@pytest.mark.parametrize("deleted", ["cache", "runs"])
def test_what_was_taken_in_is_known_from_the_store_itself(project, results, deleted):
    results.write(0, {BENCHMARK: [[1.0, 2.0], AXES]})
    before = taken_in(project)
    shutil.rmtree(getattr(project.store, deleted))
    assert taken_in(project) == before


@pytest.mark.parametrize("change", [{"name": "other.time_x"}, {"width": [2048, 4096]}], ids=["deleted", "renamed"])
def test_a_value_is_not_counted_again_when_its_axis_loses_its_name(project, results, change):
    results.write(0, {BENCHMARK: [[1.0, None], AXES]})
    before = taken_in(project)
    results.list_benchmark(**change)
    results.write(0, {BENCHMARK: [[1.0, None], AXES, "v1", 2000]})
    assert taken_in(project) == before


def test_equal_values_of_mirrored_cases_are_both_kept(project, results):
    results.list_benchmark(m=[1, 2], n=[1, 2])
    axes = [["1", "2"], ["1", "2"]]
    results.write(0, {BENCHMARK: [[math.nan, 5.0, math.nan, math.nan], axes]})
    taken_in(project)
    results.write(0, {BENCHMARK: [[math.nan, 5.0, 5.0, math.nan], axes]})
    assert taken_in(project) == {'{"m": 1, "n": 2}': [5.0], '{"m": 2, "n": 1}': [5.0]}


def test_a_damaged_file_is_named_until_it_is_mended(project, results):
    results.write(0, {BENCHMARK: [[1.0, 2.0], AXES]})
    results.file(1).write_text('{"commit_hash": "00')
    for _ in range(2):
        (problem,) = project.asv_results.pull()
        assert problem.startswith(f"{results.file(1)}: cut off at byte 19")
    results.write(1, {BENCHMARK: [[3.0, 4.0], AXES]})
    assert taken_in(project) == {SMALL: [1.0, 3.0], LARGE: [2.0, 4.0]}


def test_processes_that_take_in_at_once_store_each_value_once(project, results):
    for number in range(300):
        results.write(number, {BENCHMARK: [[1.0, 2.0], AXES]})
    script = (
        "from perf_history.project.workspace import Workspace\n"
        "print(flush=True); input(); Workspace.open(None, None).asv_results.pull()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": project.settings.folder}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate(timeout=120)

    assert [process.returncode for process in processes] == [0, 0]
    assert len(project.store.read()) == 600


@pytest.mark.parametrize("status", ["ok", "failed", "wrong", "skipped"])
def test_what_we_exported_is_not_taken_in(project, status):
    project.store.add([stored_row(status=status)])
    before = outcomes(project.store.read())
    assert export(project) == []
    assert taken_in(project) == before


def test_times_in_a_benchmarks_own_unit_are_not_taken_in_again(project):
    sizes = list(range(1, 200))
    project.store.add([stored_row(params={"n": size}, unit="ms", value=size / 7) for size in sizes])
    export(project, unit="ms", n=sizes)

    assert ResultsFolder(project.settings.results_dir).entry(0)["result"] == pytest.approx([size / 7 for size in sizes])
    assert [len(values) for values in taken_in(project).values()] == [1] * len(sizes)


def test_export_keeps_the_other_cases_and_stores_what_it_overwrites(project, results):
    results.write(0, {BENCHMARK: [[1.0, 2.0], AXES, "v1", 1000, [5, 6]], "other.time_x": [[7.0], []]})
    project.store.add([stored_row(value=0.1 + 0.2, samples=[[0.25, 0.1 + 0.2], [0.35]], calls_per_sample=9)])

    assert export(project) == []

    entry = results.entry(0)
    assert (entry["result"], entry["stats_number"], entry["stats_repeat"]) == ([0.1 + 0.2, 2.0], [9, 6], [3, None])
    assert entry["samples"] == [[0.25, 0.1 + 0.2, 0.35], None]
    assert results.entry(0, "other.time_x")["result"] == [7.0]
    assert taken_in(project) == {SMALL: [0.1 + 0.2, 1.0], LARGE: [2.0], "{}": [7.0]}


def test_export_writes_the_median_row_of_the_newest_version(project, results):
    old = stored_row(value=9.0, benchmark_version="v0", measured_at=START - timedelta(days=1))
    project.store.add([old, stored_row(status="failed"), *(stored_row(value=value) for value in (3.0, 1.0, 2.0))])
    export(project)
    entry = results.entry(0)
    assert (entry["result"][0], entry["version"]) == (2.0, "v1")
    assert math.isnan(entry["result"][1])


def test_export_follows_reordered_axes_and_keeps_asvs_own_reprs(project, results):
    results.list_benchmark(hidden=[2048], shape=[(1, 2), (3, 4)])
    results.write(0, {BENCHMARK: [[1.0, math.nan], [["2048"], ["(1, 2)", "(3, 4)"]], "v1"]})
    project.store.add([stored_row(params={"hidden": 2048, "shape": [3, 4]}, value=2.0)])

    export(project, shape=[(3, 4), (1, 2)], hidden=[2048])

    entry = results.entry(0)
    assert (entry["params"], entry["result"]) == ([["(3, 4)", "(1, 2)"], ["2048"]], [2.0, 1.0])
    assert sorted(taken_in(project).values()) == [[1.0], [2.0]]


def test_export_leaves_other_machines_and_listed_benchmarks_alone(project, results):
    results.list_benchmark("other.time_x")
    project.store.add([stored_row(), stored_row(machine="A5")])
    export(project)
    assert [path.name for path in results.path.iterdir() if path.is_dir()] == ["H100 PCIe"]
    assert json.loads((results.path / "benchmarks.json").read_text()).keys() == {BENCHMARK, "other.time_x", "version"}


@pytest.mark.parametrize("name", ["benchmarks.json", f"H100 PCIe/{commit_hash(0)[:8]}-host.json"])
def test_export_never_replaces_a_damaged_file(project, results, name):
    (results.path / name).write_text('{"cut')
    project.store.add([stored_row()])
    (problem,) = export(project)
    assert problem.startswith(str(results.path / name))
    assert (results.path / name).read_text() == '{"cut'


def test_export_rewrites_the_list_of_benchmarks_only_for_a_change_that_matters(project, results):
    listed = results.path / "benchmarks.json"
    listed.write_text(before := json.dumps({BENCHMARK: describe(hidden=[2048]) | {"timeout": 60}, "version": 2}) + "\n")
    project.add_results([stored_row()], [describe(hidden=[2048])])
    assert listed.read_text() == before
    project.add_results([stored_row(1)], [describe(hidden=[2048]) | {"version": "v2"}])
    assert json.loads(listed.read_text())[BENCHMARK]["version"] == "v2"
