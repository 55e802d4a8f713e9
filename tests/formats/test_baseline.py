"""Refreshing a baseline file, and joining an imported one to the suite's series."""

import json
from dataclasses import replace

import pytest

import perf_history
from perf_history.formats.baseline import Baseline
from perf_history.model.measurement import Measurement
from perf_history.store.folder import Store
from perf_history.system.errors import UserError
from tests.support import toy
from tests.support.results import commit_hash, stored_row

IDENTITY = json.dumps({"kernel": "gate", "operation": "fwd", "params": {"hc": 4}})


def line(hidden, cluster="a5", **more):
    case = {"kernel": "gate", "operation": "fwd", "params": {"hc": 4, "hidden": hidden}, "param_id": "theirs,"}
    return json.dumps({**case, "cluster": cluster, "time_us": 1.5, "extra_params": {}, "bandwidth_gbs": 7, **more})


def measured(hidden, **more):
    case = {"benchmark": "ops.Gate.track_latency", "params": json.dumps({"hidden": hidden}), "jsonl_identity": IDENTITY}
    return Measurement(**case, **{"machine": "a5", "unit": "seconds", "value": 2e-6, "bytes_moved": 4e3, **more})


def refreshed(path, rows, is_whole_suite=False):
    Baseline(path).refresh(rows, "a5", is_whole_suite=is_whole_suite)
    return path.read_text().splitlines()


def test_a_refresh_changes_only_the_numbers_of_what_was_measured(tmp_path):
    before = ["# A5", line(1), line(2).replace(": ", ":"), line(1, "h100"), line(3)]
    (path := tmp_path / "b.jsonl").write_text("\n".join(before))
    after = refreshed(path, [measured(4), measured(3, status="failed", value=None), measured(1)], is_whole_suite=True)

    assert [after[0], *after[2:5]] == [before[0], *before[2:]]
    assert after[1].startswith(line(1, time_us=2, bandwidth_gbs=2.0)[:-1] + ', "perf_history"')
    assert list(json.loads(after[5]))[:7] == [key for key in json.loads(line(4)) if key != "extra_params"]
    assert refreshed(path, [measured(1)]) == after
    assert refreshed(path, [measured(1)], is_whole_suite=True) == after[:5]


def test_a_file_of_any_name_that_was_saved_can_be_refreshed(tmp_path):
    refreshed(tmp_path / "baseline.a5", [measured(1)])
    assert len(refreshed(tmp_path / "baseline.a5", [measured(2)])) == 2


@pytest.mark.parametrize(("name", "content"), [("b.jsonl", line(1)[:-9]), ("b.jsonl", "a,b\n1,2"), ("b.py", "# x")])
def test_a_file_that_is_no_baseline_is_never_overwritten(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match="cannot be refreshed"):
        Baseline(tmp_path / name)


@pytest.mark.parametrize("run_id", ["0-before-the-import", "9-after-it"])
def test_an_imported_baseline_joins_the_series_that_declares_its_name(cli, run_id):
    cli("import", cli.file("b.jsonl", f"{line(1)}\n{line(9)}"), "--commit", commit_hash(0))
    ours = replace(stored_row(1, machine="a5", value=3e-6), benchmark="Gate", params='{"hidden": 1}')
    Store(cli.folder / "store").add([replace(ours, jsonl_identity=IDENTITY, run_id=run_id)])

    history = perf_history.Project(store=cli.folder / "store").history()
    assert history.groupby("benchmark")["value"].apply(sorted).to_dict() == {
        "Gate": [1.5e-6, 3e-6],
        "gate.fwd": [1.5e-6],
    }
    found = json.loads(cli("compare", commit_hash(0), commit_hash(1), "--json", exit_code=1).stdout)["cases"][0]
    assert (found["benchmark"], found["ratio"]) == ("Gate", pytest.approx(2))


def test_what_was_accepted_under_a_baselines_name_stays_accepted(cli):
    for number in range(8):
        cli("import", cli.file("b.jsonl", line(1, time_us=30 if number > 3 else 10)), "--commit", commit_hash(number))
    (alert,) = json.loads(cli("alerts", "--json").stdout)["alerts"]
    cli("accept", alert["id"], "--reason", "intended")
    ours = replace(stored_row(0, value=1e-5), benchmark="Gate", params='{"hidden": 1}', jsonl_identity=IDENTITY)
    Store(cli.folder / "store").add([ours])
    (joined,) = json.loads(cli("alerts", "--all", "--json").stdout)["alerts"]
    assert (joined["id"], joined["state"], joined["cases"][0]["benchmark"]) == (alert["id"], "accepted", "Gate")


def test_google_benchmarks_rows_that_were_stored_under_their_whole_name_join_its_series(cli):
    cli.imported("name,real_time,time_unit\nCopy/64,1,s")
    sheet = cli.file("g.csv", "name,iterations,real_time,cpu_time,time_unit\nCopy/64,9,2,2,s")
    cli("import", sheet, "--commit", "later", "--machine", "m")
    history = perf_history.Project(store=cli.folder / "store").history()
    assert history.groupby("benchmark")["value"].apply(sorted).to_dict() == {"Copy": [1, 2]}


def test_bench_saves_a_baseline_and_is_judged_against_it(repository, tmp_path):
    toy.start(repository)
    project, path = perf_history.Project(repository.root / "asv.conf.json"), tmp_path / "new/b.jsonl"
    assert project.bench(save=path, rounds=1, device="cpu").exit_code == 0
    repository.commit("Slow", toy.library(add=130))

    result = project.bench(baseline=path, save=path, select="size=1", rounds=1, device="cpu")
    assert result.exit_code == 1
    assert toy.verdicts(result.to_dict()["comparison"]) == {("add", 1): "slower", ("mul", 1): "same"}
    found = toy.verdicts(project.bench(baseline=path, rounds=1, device="cpu").comparison.to_dict())
    assert [case for case, verdict in found.items() if verdict != "same"] == [("add", 2)]

    repository.write({"benchmarks/ops.py": toy.SUITE.replace("latency(op, size)", "latency(op, 2 * size)")})
    lenient, strict = (project.bench(baseline=path, strict=one, rounds=1, device="cpu") for one in (False, True))
    assert (lenient.comparison.counts(), lenient.exit_code, strict.exit_code) == ({"undecided": 4}, 0, 1)
    assert "--strict" in strict.comparison.command
    with pytest.raises(perf_history.UserError, match="with --baseline"):
        project.bench(strict=True)
