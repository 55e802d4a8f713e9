"""Stores that imported the same results apart, and were then merged."""

import shutil
from datetime import timedelta

import pytest

from perf_history.model.selection import Selection
from perf_history.store import bundles
from perf_history.workflows.export import export_rows
from perf_history.workflows.import_ import import_paths
from tests.support.results import BENCHMARK, START, ResultsFolder, commit_hash, outcomes, project_in, stored_row

SMALL, LARGE = '{"hidden": 2048}', '{"hidden": 4096}'
AXES = [["2048", "4096"]]


@pytest.fixture
def pair(tmp_path):
    """Two runners that see one asv results folder."""
    return [project_in(tmp_path / name, results_dir="../results") for name in ("one", "two")]


@pytest.fixture
def results(tmp_path):
    folder = ResultsFolder(tmp_path / "results")
    folder.list_benchmark(hidden=[2048, 4096])
    return folder


def merged(pair):
    shutil.copytree(pair[1].store.runs, pair[0].store.runs, dirs_exist_ok=True)
    return pair[0].store


def import_into(project, path):
    return import_paths(project, [path], None, None, Selection(None))


@pytest.mark.parametrize("others", [0, bundles.FEWEST_MEMBERS], ids=["loose", "bundled"])
def test_what_both_took_in_from_asv_counts_once(pair, results, others):
    results.write(0, {BENCHMARK: [[1.0, None], AXES, "v1", 1000]})
    pair[0].asv_results.pull()
    results.write(0, {BENCHMARK: [[1.0, 3.0], AXES, "v1", 2000]})
    pair[1].asv_results.pull()
    for number in range(others):
        pair[1].store.add([stored_row(number + 1)])

    store = merged(pair)

    assert outcomes(store.read(commits=[commit_hash(0)])) == {SMALL: [1.0], LARGE: [3.0, "failed"]}
    assert len(store.read(["unit"])) == 3 + others


def test_a_value_that_one_file_lists_twice_stays_twice(pair, tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("commit,machine,benchmark,time_s\n" + "abc1,m,gate,1\n" * 2 + "abc1,other,gate,1\nabc2,m,gate,1\n")
    for project in pair:
        import_into(project, sheet)
    assert outcomes(merged(pair).read()) == {"{}": [1.0] * 4}


@pytest.mark.parametrize("route", ["asv", "csv", "jsonl"])
def test_an_import_of_the_other_runners_export_makes_way_for_the_original(pair, tmp_path, route):
    measured_at = START + timedelta(microseconds=1400)
    wrong = stored_row(params={"hidden": 4096}, status="wrong", measured_at=measured_at)
    pair[1].store.add([stored_row(measured_at=measured_at), wrong])
    if route == "asv":
        pair[1].asv_results.push([commit_hash(0)], "H100 PCIe", "host")
        pair[0].asv_results.pull()
    else:
        export_rows(pair[1], route, tmp_path / "export", [], None, Selection(None))
        import_into(pair[0], tmp_path / "export")
    assert list(pair[0].store.read()["origin"]) == ["import"] * 2

    rows = merged(pair).read()

    assert (list(rows["origin"]), outcomes(rows)) == (["run"] * 2, {SMALL: [1e-3], LARGE: ["wrong"]})


def test_equal_values_that_were_really_measured_again_all_count(pair):
    pair[0].store.add([stored_row(origin="import", measured_at=START)])
    for project in pair:
        project.store.add([stored_row()])
    assert sorted(merged(pair).read()["origin"]) == ["import", "run", "run"]


def test_a_file_that_each_read_with_other_axis_names_counts_once(pair, results):
    results.write(0, {BENCHMARK: [[1.0, 2.0], AXES, "v1", 1000]})
    pair[0].asv_results.pull()
    results.list_benchmark(width=[2048, 4096])
    pair[1].asv_results.pull()
    assert sorted(merged(pair).read()["value"]) == [1.0, 2.0]
