"""pytest-benchmark, Google Benchmark and nvbench."""

import pytest

from tests.support.results import outcomes


def pytest_benchmark(*benchmarks, **commit_info):
    return {
        "machine_info": {"node": "runner-7", "cpu": {"brand_raw": "Xeon"}, "python_version": "3.11.2"},
        "commit_info": {"id": "f" * 40, "time": "2024-01-01T01:00:00+01:00", "dirty": False, **commit_info},
        "benchmarks": list(benchmarks or [{"fullname": "t.py::test_x", "params": None, "stats": {"median": 0.5}}]),
    }


def google_benchmark(*entries):
    return {"context": {"date": "2024-01-01 10:00:00"}, "benchmarks": [{"time_unit": "ms", **one} for one in entries]}


def nvbench(*states, major=1):
    return {
        "meta": {"version": {"json": {"major": major}}},
        "devices": [{"id": 0, "name": "GV100"}, {"id": 1, "name": "GP100"}],
        "benchmarks": [{"name": "copy", "states": list(states)}],
    }


def nvbench_state(device=0, **summaries):
    axes = [{"name": "N", "type": "int64", "value": "64"}, {"name": "T", "type": "string", "value": "8"}]
    listed = [{"tag": tag, "data": [{"name": "value", "value": value}]} for tag, value in summaries.items()]
    return {"device": device, "axis_values": axes, "summaries": listed}


def test_pytest_benchmark_names_its_own_commit_and_processor(cli):
    cli("import", cli.file("run.json", pytest_benchmark()))
    (row,) = cli.rows().itertuples()
    assert (row.commit, row.machine, row.host, row.value) == ("f" * 40, "Xeon", "runner-7", 0.5)
    assert row.commit_date.isoformat() == "2024-01-01T00:00:00+00:00"


def test_a_named_machine_wins_over_the_hosts_processor(cli):
    assert list(cli.imported(pytest_benchmark())["machine"]) == ["m"]


@pytest.mark.parametrize("commit_info", [{"dirty": True}, {"id": "unversioned"}])
def test_uncommitted_code_is_not_filed_under_a_commit_unasked(cli, commit_info):
    assert "--commit" in cli("import", cli.file("run.json", pytest_benchmark(**commit_info)), exit_code=2).stderr


def test_pytest_parameters_are_stable_between_runs(cli):
    params = {"n": 4, "dtype": "UNSERIALIZABLE[torch.float32]", "op": "UNSERIALIZABLE[<function add at 0x7f01>]"}
    entry = {"fullname": "t.py::test_x[4-add]", "params": params, "stats": {"median": 2, "data": [1, 2, 3]}}
    (row,) = cli.imported(pytest_benchmark(entry)).itertuples()
    assert (row.benchmark, row.params) == ("t.py::test_x", '{"dtype": "torch.float32", "id": "4-add", "n": 4}')
    assert list(row.samples[0]) == [1, 2, 3]


def test_google_repetitions_become_samples_and_aggregates_add_nothing(cli):
    name = "Copy/8/align:64/repeats:3/manual_time"
    repetitions = [{"name": name, "real_time": time, "bytes_per_second": 2e9} for time in (1, 5, 2)]
    aggregates = [{"name": f"{name}_{kind}", "real_time": 9} for kind in ("mean", "median", "stddev")]
    (row,) = cli.imported(google_benchmark(*repetitions, *aggregates, {"name": "Copy_BigO"})).itertuples()

    assert (row.benchmark, row.params, row.value) == ("Copy/manual_time", '{"align": 64, "param1": 8}', 2e-3)
    assert (list(row.samples[0]), row.bandwidth_gbs) == ([1e-3, 5e-3, 2e-3], pytest.approx(2))


def test_google_aggregates_serve_where_nothing_else_was_reported(cli):
    entries = [
        {"name": f"Sort_{kind}", "run_name": "Sort", "run_type": "aggregate", "aggregate_name": kind, "real_time": time}
        for kind, time in (("mean", 3), ("median", 2), ("cv", 0.1))
    ]
    rows = cli.imported(google_benchmark(*entries, {"name": "rolling_mean", "real_time": 7}))
    assert dict(zip(rows["benchmark"], rows["value"], strict=True)) == {"Sort": 2e-3, "rolling_mean": 7e-3}


def test_google_errors_and_skips_keep_their_reasons(cli):
    failed = {"name": "X/1", "real_time": 0, "error_occurred": True, "error_message": "no memory"}
    skipped = {"name": "X/2", "real_time": 0, "skipped": True, "skip_message": "no AVX"}
    rows = cli.imported(google_benchmark(failed, skipped, {"name": "X/3"}), exit_code=3)
    assert list(zip(rows["status"], rows["reason"], strict=True)) == [("failed", "no memory"), ("skipped", "no AVX")]


def test_nvbench_has_a_series_per_device(cli):
    cold = {"nv/batch/time/gpu/mean": "1", "nv/cold/time/gpu/mean": "2", "nv/cold/bw/global/bytes_per_second": "3e9"}
    skipped = {**nvbench_state(1), "summaries": None, "is_skipped": True, "skip_reason": "too large"}
    rows = cli.imported(nvbench(nvbench_state(0, **cold), skipped)).set_index("machine")

    assert outcomes(rows) == {'{"N": 64, "T": "8"}': [2.0, "skipped"]}
    assert list(rows.loc["GV100", ["method", "bandwidth_gbs"]]) == ["device:nvbench-cold", 3.0]
    assert rows.loc["GP100", "reason"] == "too large"


def test_an_unknown_nvbench_format_is_refused(cli):
    assert "this file states 2" in cli.refusal(nvbench(major=2))


@pytest.mark.parametrize(
    "value", ["UNSERIALIZABLE[tensor([0.125])]", ["UNSERIALIZABLE[array([1., 2.])]"], "UNSERIALIZABLE[a  b\n1  2]"]
)
def test_a_tensors_repr_is_no_name(cli, value):
    params = {"x": value, "shape": "UNSERIALIZABLE[torch.Size([2])]"}
    rows = cli.imported(pytest_benchmark({"fullname": "t.py::test_x[tall]", "params": params, "stats": {"median": 2}}))
    assert list(rows["params"]) == ['{"id": "tall", "shape": "torch.Size([2])"}']
