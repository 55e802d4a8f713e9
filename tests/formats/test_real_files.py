import json
import tarfile

import pytest

from perf_history.formats.jsonl import jsonl_case
from perf_history.workflows.compare import read_result_file


@pytest.fixture(scope="module")
def trees(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    with tarfile.open(real_data / "asv-trees.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize(
    ("tree", "values", "machines", "where", "value"),
    [
        ("django", 14_104, 3, ("UrlReverse.time_reverse", "{}", "ubuntu-latest", "726440a4"), 1.0076172815525283e-4),
        (
            "openblas",
            37_454,
            3,
            ("syev.time_syev", '50.*"s"|"s".*50', "gha-aws-skylake", "7b41ebf0"),
            3.9044511111093795e-4,
        ),
        ("aicsimageio", 28_428, 1, ("LifReaderSuite.time_init", "tiled.lif", "", "7f58231d"), 2.5250066250350756e-3),
    ],
)
def test_real_asv_trees(cli, trees, tree, values, machines, where, value):
    cli("import", trees / tree)
    rows = cli.rows()

    assert (rows["value"].count(), rows["machine"].nunique()) == (values, machines)
    for column, pattern in zip(("benchmark", "params", "machine", "commit"), where, strict=True):
        rows = rows[rows[column].str.contains(pattern)]
    assert value in list(rows["value"])
    assert json.loads(cli("import", trees / tree / "results", "--json").stdout)["rows_added"] == 0


@pytest.mark.parametrize(
    ("name", "values", "machines"),
    [
        ("a5_baseline.jsonl", 36, {"a5"}),
        ("formats/pytest-benchmark.json", 4, {"m"}),
        ("formats/google-benchmark.json", 2, {"m"}),
        ("formats/google-benchmark-gpu.json", 26, {"m"}),
        ("formats/google-benchmark.csv", 3, {"m"}),
        ("formats/rocprof-stats.csv", 8, {"m"}),
        ("formats/tile-kernels.jsonl", 8, {"m"}),
        ("formats/nvbench.json.xz", 88, {"Quadro GV100", "Quadro GP100"}),
    ],
)
def test_real_files_import_once(cli, real_data, name, values, machines):
    for _ in range(2):
        cli("import", real_data / name, "--commit", "abc123", "--machine", "m")
    rows = cli.rows()
    assert (rows["value"].count(), set(rows["machine"])) == (values, machines)
    assert not rows.duplicated(["machine", "benchmark", "params"]).any()


def test_the_a5_baseline_exports_as_it_came(cli, real_data):
    def essentials(text):
        keys = ("kernel", "operation", "params", "cluster", "time_us", "bandwidth_gbs")
        return sorted(json.dumps([json.loads(line)[key] for key in keys], sort_keys=True) for line in text.splitlines())

    path = real_data / "a5_baseline.jsonl"
    cli("import", path, "--commit", "abc123")

    assert essentials(cli("export", "--format", "jsonl").stdout) == essentials(path.read_text())
    rows = read_result_file(path)
    assert len({jsonl_case(row.benchmark, row.params, row.jsonl_identity) for row in rows.itertuples()}) == 36


def test_ligers_sheet_and_pytest_benchmarks_storage(cli, real_data, tmp_path):
    cli("import", real_data / "formats/liger.csv.xz", "--commit", "abc123")
    rows = cli.rows()
    assert len(rows.drop_duplicates(["machine", "benchmark", "params"])) == rows["value"].count() == 2448
    assert 0.5324159860610962e-3 in list(rows["value"])
    with tarfile.open(real_data / "formats/pytest-benchmark-storage.tar.xz") as archive:
        archive.extractall(tmp_path / "storage", filter="data")
    for _ in range(2):
        cli("import", tmp_path / "storage", "--commit", "abc123", store="other")
    assert len(cli.rows("other")) == 30


def test_a_profilers_csv_is_refused(cli, real_data):
    assert "profiler" in cli.refusal((real_data / "formats/ascend-kernel_details.csv").read_bytes())
