import json

import pytest

from perf_history.formats.jsonl import jsonl_case
from perf_history.store.folder import Store
from perf_history.system.errors import UserError
from perf_history.workflows.compare import read_result_file
from tests.support.results import stored_row

ENTRY = {"kernel": "gate", "operation": "fwd", "params": {"hc": 4, "hidden": 2048}, "cluster": "a5", "time_us": 1.3}
LINE = json.dumps({**ENTRY, "bandwidth_gbs": 50.0})
IDENTITY = json.dumps({"kernel": "gate", "operation": "fwd", "params": {"hc": 4}})
SAME_LINE = {
    "clean": LINE,
    "BOM, CRLF and blank lines": f"\ufeff\r\n{LINE}\r\n\r\n",
    "UTF-16": LINE.encode("utf-16"),
    "comment": f"# baseline\n{LINE}\n",
    "letter case": LINE.replace("kernel", "Kernel").replace("time_us", "TIME_US"),
    "time with its unit": LINE.replace("1.3", '"0,0013 ms"'),
    "whole numbers rewritten": LINE.replace("2048", "2048.0").replace(": 4,", ': "4",'),
    "indented": json.dumps(json.loads(LINE), indent=2),
    "array": json.dumps([json.loads(LINE)], indent=2),
}


@pytest.mark.parametrize("content", SAME_LINE.values(), ids=SAME_LINE)
def test_a_line_reads_the_same_however_it_was_saved(cli, content):
    (row,) = cli.imported(content).itertuples()
    assert (row.benchmark, row.params, row.machine) == ("gate.fwd", '{"hc": 4, "hidden": 2048}', "a5")
    assert (row.value, row.bandwidth_gbs) == (1.3e-6, pytest.approx(50.0))
    assert row.method.startswith("device:")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINE[:50], "cut off"),
        ("<<<<<<< HEAD", "not valid JSON"),
        (LINE.replace("1.3", '"fast"'), "time_us: 'fast' is not a number"),
        (LINE.replace("1.3", "null"), "gate.fwd has no value"),
        (LINE.replace('"cluster"', '"time_us": 2, "cluster"'), "'time_us' is given twice"),
        (LINE.replace("gate", r"\ud800"), "half a Unicode character"),
        (LINE.replace("2048", "[" * 30 + "]" * 30), "nested more than 20 deep"),
    ],
)
def test_a_bad_line_costs_only_itself(cli, line, cause):
    path = cli.file("base.jsonl", f"{LINE}\n\n{line}\n")
    message = cli("import", path, "--commit", "abc123", exit_code=3).stderr
    assert "base.jsonl: line 3: " in message
    assert cause in message
    assert len(cli.rows()) == 1
    with pytest.raises(UserError, match="line 3"):
        read_result_file(path)


def test_a_baseline_row_matches_the_stored_row_that_declares_its_name(cli):
    (row,) = read_result_file(cli.file("base.jsonl", LINE)).itertuples()
    stored = stored_row(jsonl_identity=IDENTITY)

    assert jsonl_case(row.benchmark, row.params, row.jsonl_identity) == jsonl_case("suite", stored.params, IDENTITY)
    assert (row.commit, row.machine) == ("", "a5")


@pytest.mark.parametrize("identity", [IDENTITY, None])
def test_an_exported_line_names_the_same_case(cli, identity):
    stored = stored_row(jsonl_identity=identity, value=1.3e-6)
    Store(cli.folder / "store").add([stored])
    cli("export", "--out", "base.jsonl")
    (row,) = read_result_file(cli.folder / "base.jsonl").itertuples()

    assert jsonl_case(row.benchmark, row.params, row.jsonl_identity) == jsonl_case(
        row.benchmark, stored.params, identity
    )
    assert (row.benchmark, row.params) == (stored.benchmark, stored.params)
    if identity:
        assert json.loads((cli.folder / "base.jsonl").read_text()).items() >= {**ENTRY, "cluster": "H100 PCIe"}.items()


def test_keys_are_read_in_any_case_but_parameters_keep_theirs(cli):
    line = {"KERNEL": "mm", "Params": {"M": 1, "m": 2}, "Time_US": 1, "PERF_HISTORY": {"ENV": "py311"}}
    (row,) = cli.imported(line).itertuples()
    assert (row.benchmark, row.params, row.env) == ("mm", '{"M": 1, "m": 2}', "py311")
