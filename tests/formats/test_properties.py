"""Whatever is stored reads back from every export, and no input gets past a reader's checks."""

import copy
import json
import math
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from perf_history.formats.numbers import NumberStyle
from perf_history.model.selection import Selection
from perf_history.project.workspace import Workspace
from perf_history.store.folder import Store
from perf_history.system.errors import UserError
from perf_history.workflows.compare import read_result_file
from perf_history.workflows.export import export_rows
from perf_history.workflows.import_ import import_paths
from tests.formats.test_benchmark_tools import google_benchmark, nvbench, nvbench_state, pytest_benchmark
from tests.formats.test_csv import CLEAN
from tests.formats.test_jsonl import ENTRY, LINE
from tests.support.results import project_in, stored_row

AWKWARD = [
    "a\nb",
    "a|b",
    "</script>",
    "../up",
    "/root",
    "..",
    "@name",
    "=1+1",
    "\u95e8\u63a7",
    " x ",
    '"',
    "n/a",
    "x" * 300,
]
names = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=6).filter(str.strip)
parameters = names | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none()
times = st.floats(1e-12, 1e6)
rows = st.builds(
    lambda status, value, **columns: stored_row(status=status, value=value if status == "ok" else None, **columns),
    status=st.sampled_from(["ok", "ok", "failed"]),
    value=times,
    params=st.dictionaries(names, parameters | st.lists(parameters, max_size=2), max_size=2),
    commit=st.sampled_from(["release-1.0", "release-1.1", "../x", "1" * 40]),
    machine=names,
    env=names,
    benchmark=st.just("time_x") | names,
    commit_subject=names,
    card=st.sampled_from([None, "0", "GPU-1f"]),
    disturbance=st.sampled_from([None, "throttling"]),
    workload_version=st.sampled_from([None, "0123456789012345", "1e5"]),
    toolchain=st.sampled_from([None, '{"g++": "12"}']),
    verification=st.sampled_from([None, '{"finding": "confirmed"}']),
    acceptance=st.sampled_from([None, '{"direction": "slower"}']),
    ceiling_tflops=st.none() | times,
    samples=st.none() | st.lists(st.lists(times, min_size=8, max_size=9), min_size=1, max_size=1),
)
SERIES = ["machine", "env", "benchmark", "params", "commit"]
WHICH_RUNS_COUNT = ["workload_version", "toolchain", "verification", "acceptance"]
KEPT = {
    "csv": [
        "samples",
        "commit_subject",
        "commit_date",
        "measured_at",
        "run_id",
        "benchmark_version",
        "card",
        "disturbance",
        "ceiling_tflops",
        *WHICH_RUNS_COUNT,
    ],
    "jsonl": ["commit_date", "measured_at", "run_id", "benchmark_version", "disturbance", *WHICH_RUNS_COUNT],
    "asv": ["commit_date", "benchmark_version"],
}


def contents(store, columns):
    return sorted(map(repr, store.table([*SERIES, "status", "value", "unit", *columns]).to_pylist()))


@pytest.mark.parametrize("format_name", KEPT)
@settings(max_examples=25)
@given(st.lists(rows, min_size=1, max_size=6, unique_by=lambda row: tuple(getattr(row, name) for name in SERIES)))
@example([stored_row(params={text: text}, machine=text, env=text, benchmark=text) for text in AWKWARD])
@example([stored_row(unit="GB/s", value=-1.5), stored_row(params={"other": 1}, unit="GB/s", value=0.0)])
def test_every_export_reads_back(tmp_path_factory, format_name, stored):
    folder = tmp_path_factory.mktemp("round-trip")
    project = project_in(folder / "project")
    project.store.add(stored)
    fresh = Workspace(project.settings, Store(folder / "fresh"), takes_in_asv_results=False)
    out = folder / "out"

    assert export_rows(project, format_name, out, [], None, Selection()).problems == []
    assert {path.name for path in folder.iterdir()} == {"project", "out"}
    assert import_paths(fresh, [out], None, None, Selection()).problems == []
    assert contents(fresh.store, KEPT[format_name]) == contents(project.store, KEPT[format_name])
    assert import_paths(project, [out], None, None, Selection()).rows_added == 0


@given(
    st.decimals(0, 10**9, places=2),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("\u202f", ","), ("'", ".")]),
    st.sampled_from([None, "us", "GB/s"]),
)
def test_a_number_reads_the_same_in_every_locale(number, marks, unit):
    text = f"{number:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert NumberStyle().quantity(f"{text} {unit or ''}") == (Decimal(number), unit)


ASV = {"commit_hash": "abc", "date": 1, "env_name": "e", "python": "3", "params": {"machine": "m", "os": "x"}}
DOCUMENTS = {
    "asv 1": {
        **ASV,
        "version": 1,
        "results": {"time_x": {"result": [1.0], "params": [["1"]], "stats": [{"ci_99": [1, 2]}]}},
    },
    "asv 2": {
        **ASV,
        "version": 2,
        "result_columns": ["result", "params", "version", "started_at", "stats_number", "samples"],
        "results": {"time_x": [[1.0], [["1"]], "v", 1, [1], [[1.0]]]},
    },
    "jsonl": {
        **ENTRY,
        "bandwidth_gbs": 1,
        "perf_history": {"status": "ok", "commit_date": "2024-01-01", "fixed_params": {"hc": 4}},
    },
    "pytest": pytest_benchmark(
        {"fullname": "x[1]", "params": {"n": 1}, "stats": {"median": 1, "data": [1], "iterations": 1}}
    ),
    "google": google_benchmark({"name": "x/1", "real_time": 1, "iterations": 1, "bytes_per_second": 1}),
    "nvbench": nvbench(nvbench_state(**{"nv/cold/time/gpu/mean": "1", "nv/cold/bw/global/bytes_per_second": "1"})),
}
WRONG_VALUES = [None, True, 0, -1, 10**400, math.nan, math.inf, "", "1e9999", "\ud800", [], [[None]], ["x"], {"a": {}}]


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


def check_read_or_refused(path, content):
    path.write_bytes(content)
    try:
        frame = read_result_file(path)
    except UserError as error:
        assert str(error).startswith(f"{path}: ")
        return
    measured = frame[frame["status"] == "ok"]
    assert measured["value"].map(math.isfinite).all()
    assert (measured["value"][measured["unit"] == "seconds"] > 0).all()
    assert all(isinstance(json.loads(params), dict) for params in frame["params"])


@pytest.mark.parametrize("name", DOCUMENTS)
@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_wrong_value_anywhere_is_read_or_refused(tmp_path, name, data):
    document = container = copy.deepcopy(DOCUMENTS[name])
    *path, key = data.draw(st.sampled_from(places(document)))
    for step in path:
        container = container[step]
    container[key] = data.draw(st.sampled_from(WRONG_VALUES))
    check_read_or_refused(tmp_path / "input", json.dumps(document).encode())


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([CLEAN, f"{LINE}\n{LINE}", 'name;date;params;samples;value\nx;1.2.2024;n=1;[1];"1,5 ms"']),
    st.integers(0, 200),
    st.integers(0, 20),
    st.binary(max_size=3) | st.text(',;"\n\r\0.-e9{[ ', max_size=4).map(str.encode),
)
def test_a_damaged_text_file_is_read_or_refused(tmp_path, text, position, length, inserted):
    position %= len(text)
    check_read_or_refused(tmp_path / "input", text[:position].encode() + inserted + text[position + length :].encode())
