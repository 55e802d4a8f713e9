"""What we rely on in how asv writes and reads its results folder, checked against asv itself."""

import json
import math
from datetime import UTC, datetime

import pytest
from asv import results as asv_results
from asv.runner import BenchmarkResult
from asv_runner.statistics import compute_stats

from perf_history.formats.asv.document import RESULT_COLUMNS, STATS_COLUMNS, current_document
from tests.support.results import BENCHMARK, ResultsFolder, commit_hash, describe, outcomes, project_in, stored_row

MACHINE = "H100 PCIe"
DESCRIPTION = describe(hidden=[2048, 4096, 8192])


@pytest.fixture
def project(repository):
    return project_in(repository.root, branches=["main"], environment_type="existing")


def run_in_asv(project, values, selected=None):
    """Records results as `asv run` does: over those that are already in the file."""
    folder = str(project.settings.results_dir)
    results = asv_results.Results({"machine": MACHINE}, {}, commit_hash(0), 1000, "3.11", "host", {})
    results.load_data(folder)
    samples = [[value] * 9 if value and value == value else None for value in values]
    result = BenchmarkResult(values, samples, [sample and 2 for sample in samples], 0, "", None)
    results.add_result(DESCRIPTION, result, datetime.now(UTC), record_samples=True, selected_idx=selected)
    results.save(folder)


def test_we_read_what_asv_saves(project):
    folder = ResultsFolder(project.settings.results_dir)
    folder.list_benchmark(hidden=[2048, 4096, 8192])
    run_in_asv(project, [0.1 + 0.2, None, math.nan])

    assert json.loads(folder.file(0).read_text())["result_columns"] == RESULT_COLUMNS
    assert project.asv_results.pull() == []
    rows = project.store.read()
    assert outcomes(rows) == {'{"hidden": 2048}': [0.1 + 0.2], '{"hidden": 4096}': ["failed"]}
    assert (list(rows["samples"][0][0]), rows["calls_per_sample"][0]) == ([0.1 + 0.2] * 9, 2)


def test_asv_keeps_our_exact_values_when_it_measures_another_case(project):
    # The value is the median of the rounds' medians, which asv would not get from the samples.
    project.store.add([stored_row(value=1 / 3, samples=[[0.1, 0.1, 0.1], [1 / 3], [0.5]])])
    project.asv_results.push([commit_hash(0)], MACHINE, "host", [DESCRIPTION])
    run_in_asv(project, [math.nan, 2.0, math.nan], selected=[1])

    assert project.asv_results.pull() == []
    assert outcomes(project.store.read()) == {'{"hidden": 2048}': [1 / 3], '{"hidden": 4096}': [2.0]}


@pytest.mark.parametrize("env", ["host", "e" * 127, "e" * 128])
def test_asv_finds_and_loads_what_we_export(project, env):
    samples = [0.1, 0.2, 0.3, 0.4]
    project.store.add([stored_row(env=env, value=0.25, samples=[samples], calls_per_sample=3)])
    project.asv_results.push([commit_hash(0)], MACHINE, env, [DESCRIPTION])

    assert (project.settings.results_dir / asv_results.get_filename(MACHINE, commit_hash(0), env)).is_file()
    (loaded,) = asv_results.iter_results(str(project.settings.results_dir))
    assert loaded.params.keys() == {"machine", "python"}
    assert loaded.get_result_samples(BENCHMARK, [["2048"]]) == [samples]
    (stats,) = loaded.get_result_stats(BENCHMARK, [["2048"]])
    assert stats == compute_stats(samples, 3)[1]
    assert {f"stats_{name}" for name in stats} == set(STATS_COLUMNS)


def test_we_upgrade_format_1_as_asv_does():
    stats = {"ci_99": [0.5, 1.5], "q_25": 0.75, "q_75": 1.25, "number": 2, "repeat": 3}
    entry = {"result": [1.0, None], "params": [["1", "2"]], "stats": [stats, None], "samples": [[1.0], None]}
    old = {"version": 1, "commit_hash": "abc", "date": 1, "python": "3.9", "params": {}, "requirements": {"six": "1"}}
    old |= {"results": {"a": entry, "b": 2.0}, "started_at": {"a": 5}, "benchmark_version": {"a": "v"}}

    ours, theirs = current_document(old), asv_results.Results.update_to_2(old)

    assert (ours["env_name"], ours["result_columns"]) == (theirs["env_name"], theirs["result_columns"])
    assert ours["results"] == {
        name: row + [None] * (len(RESULT_COLUMNS) - len(row)) for name, row in theirs["results"].items()
    }


def test_asv_compare_and_publish_read_our_export(project, repository):
    commits = [repository.commit("first"), repository.commit("second")]
    for number, (commit, value) in enumerate(zip(commits, (1e-3, 2e-3), strict=True)):
        samples = [[value * (1 + step / 1000) for step in range(10)]]
        failed = stored_row(number, {"hidden": 4096}, commit=commit, status="wrong")
        project.store.add([stored_row(number, commit=commit, value=value, samples=samples), failed])
    project.asv_results.push(commits, MACHINE, "host", [DESCRIPTION])

    table = repository.asv("compare", *commits).stdout
    repository.asv("publish", "--no-pull")

    lines = {size: next(line for line in table.splitlines() if f"({size})" in line) for size in (2048, 4096, 8192)}
    assert [cell.strip() for cell in lines[2048].split("|")][1:5:3] == ["+", "2.00"]
    assert ("failed" in lines[4096], "failed" in lines[8192]) == (True, False)
    graph = next((repository.root / "html" / "graphs").glob(f"branch-main/**/{BENCHMARK}.json"))
    assert [values[0] for _, values in json.loads(graph.read_text())] == [1e-3, 2e-3]


def test_asv_publish_keeps_the_environments_of_a_whole_export_apart(project, repository):
    commit = repository.commit("first")
    project.store.add([stored_row(commit=commit, env=env, machine="../A5 <b>") for env in ("host", "host-FAST1")])

    repository.perf_history("export", "--format", "asv", "--out", "results")
    repository.asv("publish", "--no-pull")

    assert len(list((repository.root / "html" / "graphs").glob(f"branch-main/**/{BENCHMARK}.json"))) == 2
