"""Projects whose benchmarks are pytest tests."""

import json

import pytest

import perf_history
from perf_history.measure.checkout import bundle
from perf_history.measure.suites.pytest_ import fixtures
from perf_history.model.kernel import Kernel
from perf_history.model.measurement import Measurement
from perf_history.model.selection import Selection
from perf_history.settings import read_settings
from perf_history.starter.benchmark_tests import pytest_arguments
from perf_history.system.git import Repository
from perf_history.workflows.init import start_project
from tests.support import toy

# A plugin in the style of TileKernels'. Its own fixtures must never run.
CONFTEST = """
    import pytest

    def pytest_addoption(parser):
        parser.addoption("--run-benchmark", action="store_true")
        parser.addoption("--benchmark-verbose", action="store_true")

    def pytest_collection_modifyitems(config, items):
        for item in items:
            if "benchmark" in item.keywords and not config.getoption("--run-benchmark"):
                item.add_marker(pytest.mark.skip(reason="needs --run-benchmark"))

    @pytest.fixture(scope="session")
    def benchmark_timer():
        raise RuntimeError("the project's timer")

    @pytest.fixture
    def benchmark_record():
        raise RuntimeError("the project's record")
"""
# It lies inside the package. The times are the code's own, so that load on the machine does not matter.
RECORDING = """
    import os
    import pytest
    from . import latency

    @pytest.mark.benchmark
    @pytest.mark.parametrize("params", [{"size": 1}, {"size": 2}])
    def test_ops(benchmark_timer, benchmark_record, params):
        print(params, file=open(os.environ["RAN"], "a"), flush=True)
        time_us = latency("add", params["size"]) * 1e6
        assert time_us > 0, "not positive"
        benchmark_record(kernel="add", operation="fwd", params=params, time_us=time_us, bandwidth_gbs=4e3 / time_us)
        time_us, saved = latency("mul", params["size"]) * 1e6, {**params, "save": True}
        benchmark_record(kernel="mul", operation="fwd", params=saved, time_us=time_us, extras={"x": 1})

    def test_no_benchmark():
        raise RuntimeError
"""
TIMING = """
    import os, time
    import pytest

    def test_twice(benchmark_timer, benchmark_record):
        slow, fast = (benchmark_timer(lambda: time.sleep(seconds), rep=3) for seconds in (0.02, 0.001))
        for time_us in (fast, slow):
            benchmark_record(kernel="sleep", operation="fwd", params={"n": 1.0}, time_us=time_us)

    @pytest.mark.parametrize("shape, op", [((2, 3), lambda: 5)], ids=["five"])
    def test_fixture(benchmark, shape, op):
        benchmark.extra_info["note"] = "kept"
        assert benchmark(op) == 5
        assert benchmark.stats["median"] == benchmark.stats.stats.median <= benchmark.stats["q3"]

    def test_setup_is_not_timed(codspeed_benchmark):
        def setup():
            time.sleep(0.1)
            return ([7],), {}
        assert codspeed_benchmark.pedantic(list.pop, setup=setup, rounds=3) == 7

    def test_stale(benchmark):
        answers = iter([1])
        assert benchmark(next, answers, 0) == 1

    def test_dies(benchmark):
        os._exit(9)

    def test_raises(benchmark):
        benchmark(lambda: 1 / 0)

    def test_skips(benchmark_record):
        pytest.skip("no card")

    def test_unrecorded(benchmark_timer):
        benchmark_timer(list)
"""


@pytest.fixture
def project(repository, monkeypatch, tmp_path):
    monkeypatch.setenv("RAN", str(tmp_path / "ran"))
    monkeypatch.setenv("PERF_HISTORY_DEVICE", "cpu")
    files = {".gitignore": "__pycache__/\n", "conftest.py": CONFTEST, "toy/test_ops.py": RECORDING, **toy.library()}
    repository.commit("Start", files)
    created = start_project(repository.root / "asv.conf.json", None, workflows=False).created
    assert [name.rpartition("/")[2] for name in created] == ["asv.conf.json", ".gitignore"]
    repository.commit("Set up")
    return perf_history.Project(repository.root / "asv.conf.json")


def verdicts(result):
    return {(case["benchmark"], case["params"]["size"]): case["verdict"] for case in result.to_dict()["cases"]}


def test_after_init_alone_a_slower_commit_is_gated_bisected_and_handed_to_asv(project, repository):
    first = repository.git("rev-parse", "HEAD~")
    slow = repository.commit("Slow", toy.library(mul=130))
    repository.commit("Later")

    assert project.bisect(first, "HEAD", select="mul and size=2").commit.hash == slow
    assert project.run([first, slow], rounds=1).exit_code == 0
    rows = project.history().query("commit == @slow and size == 1").set_index("benchmark")
    assert rows["value"].to_dict() == pytest.approx({"add.fwd": 1e-4, "mul.fwd": 1.3e-4})
    stored = toy.stored(repository).groupby("benchmark").last()
    assert (stored.loc["add.fwd", "bytes_moved"], stored.loc["mul.fwd", "extras"]) == (4e6, '{"x": 1}')
    machine = stored["machine"].iloc[0]
    compared = repository.asv("compare", first, slow, "--machine", machine, "-E", "host", "--only-changed").stdout
    assert (compared.count("mul.fwd"), compared.count("add.fwd")) == (2, 0)


def test_a_change_cannot_hide_its_slowdown_by_editing_the_test(project, repository):
    repository.write({**toy.library(mul=200), "toy/test_ops.py": RECORDING.replace('latency("mul"', 'latency("add"')})
    result = project.gate("main", select="size=1")
    assert verdicts(result) == {("add.fwd", 1): "same", ("mul.fwd", 1): "slower"}
    assert "This change edits the suite: toy/test_ops.py." in result.notes
    assert repository.git("status", "--short").split() == ["M", "toy/__init__.py", "M", "toy/test_ops.py"]


def test_a_failed_assertion_is_wrong_and_a_deselected_test_is_missing(project, repository):
    repository.write(toy.library(add=-1))
    result = project.gate("main", select="add and size=1")
    assert (result.exit_code, verdicts(result)) == (3, {("add.fwd", 1): "wrong"})
    assert "not positive" in result.cases[0].reason

    repository.write({**toy.library(), **toy.config(pytest=["toy", "--run-benchmark", "-k", "params0"])})
    assert verdicts(project.gate("main", select="add and size=2")) == {("add.fwd", 2): "missing"}


def test_a_base_whose_tests_do_not_import_is_not_passed(project, repository):
    repository.commit("Break", {"toy/__init__.py": "import absent"})
    repository.write(toy.library())
    assert verdicts(project.gate("main", select="add and size=1")) == {("add.fwd", 1): "uncompared"}


def test_only_the_selected_tests_run_and_an_old_baseline_meets_them(project, tmp_path):
    line = {"kernel": "mul", "operation": "fwd", "params": {"save": True, "size": 2}, "time_us": 100}
    (old := tmp_path / "old.jsonl").write_text(json.dumps(line))
    result = project.bench(select="size=2 and save=true", baseline=old, save=tmp_path / "new", rounds=1)
    assert verdicts(result.comparison) == {("mul.fwd", 2): "slower"}
    assert set((tmp_path / "ran").read_text().splitlines()) == {"{'size': 2}"}
    saved = line | {"param_id": "params1", "time_us": 200, "extra_params": {"save": True}, "extras": {"x": 1}}
    assert json.loads((tmp_path / "new").read_text()).items() >= saved.items()


def test_a_refresh_keeps_the_lines_of_a_test_that_is_skipped(project, repository, tmp_path):
    line = {"kernel": "add", "operation": "fwd", "params": {"size": 2}, "time_us": 1, "perf_history": {"env": "host"}}
    (path := tmp_path / "b.jsonl").write_text(json.dumps(line))
    skipping = RECORDING.replace('{"size": 2}', 'pytest.param({"size": 2}, marks=pytest.mark.skip)')
    repository.write({"toy/test_ops.py": skipping})
    project.bench(save=path, rounds=1)
    assert [json.loads(text)["time_us"] for text in path.read_text().splitlines()] == [1, 100, 100]


def test_each_fixture_times_its_callable_and_each_test_ends_by_itself(project, repository):
    repository.write({"toy/test_ops.py": TIMING, "toy/test_other.py": "import absent"})
    result = project.bench()
    rows = {str(row.case).removeprefix("toy/test_ops.py::test_"): row for row in result.rows}

    assert {name: row.status for name, row in rows.items()} == {
        **dict.fromkeys(["sleep.fwd(n=1)", "sleep.fwd(call=2, n=1)", "fixture(id=five, shape=[2, 3])"], "ok"),
        **{"setup_is_not_timed": "ok", "unrecorded": "ok", "stale": "wrong", "skips": "skipped"},
        **{"dies": "failed", "raises": "failed"},
    }
    assert 0.001 < rows["sleep.fwd(n=1)"].value < 0.02 < rows["sleep.fwd(call=2, n=1)"].value
    assert len(rows["sleep.fwd(n=1)"].samples[0]) > 1
    assert rows["setup_is_not_timed"].value < 0.1
    assert rows["fixture(id=five, shape=[2, 3])"].extras == '{"note": "kept"}'
    assert (rows["skips"].reason, result.problems) == ("no card", [])


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"conftest.py": CONFTEST, "toy/test_ops.py": RECORDING}, ["toy", "--run-benchmark", "-p", "no:benchmark"]),
        ({"tests/a/test_x.py": "def test_x(benchmark): ...", "test_y.py": "def test_y(): ..."}, ["tests"]),
        ({"perf/sort.py": "def test_x(benchmark): ...", "perf/bad.py": "benchmark ("}, ["perf/sort.py"]),
        ({"tests/test_x.py": "def test_benchmark(): ..."}, None),
    ],
)
def test_init_finds_the_arguments(repository, files, arguments):
    repository.write(files)
    assert pytest_arguments(repository.root) == arguments


@pytest.mark.parametrize(
    ("expression", "names", "may_match"),
    [
        ("gate and n=1", ["gate.fwd"], True),
        ("gate and n=2", ["gate.fwd"], False),
        ("hash", ["gate.fwd"], False),
        ("not hash and not save=true", None, True),
        ("not (save=true or n=1)", None, False),
    ],
)
def test_a_test_is_left_out_only_if_none_of_its_cases_can_be_selected(expression, names, may_match):
    assert Selection(expression).may_match(names, {"n": 1}) is may_match


def test_a_ray_worker_gets_the_uncommitted_tests_and_no_other_untracked_file(project, repository, tmp_path):
    repository.write({"toy/test_new.py": "", "private.txt": ""})
    packed = bundle.pack(read_settings(repository.root / "asv.conf.json"), Repository(repository.root), ["HEAD"])
    settings, _ = packed.unpack(tmp_path / "worker")
    assert [(settings.benchmark_dir / name).exists() for name in ("toy/test_new.py", "private.txt")] == [True, False]


def test_a_change_that_adds_an_operator_with_its_test_passes(project, repository):
    test = "from toy import neg\n\ndef test_neg(benchmark):\n    benchmark(neg.neg, 1)"
    repository.write({"toy/neg.py": "def neg(x): return -x", "tests/test_neg.py": test})
    repository.write(toy.config(pytest=["--run-benchmark"]))
    result = project.gate("main", select="neg")
    assert (result.exit_code, result.counts()) == (0, {"new": 1})


INLINE = """
    import toy

    def kernel():
        return toy.latency("mul", 1) * 1e6 * {}

    def test_inline(benchmark_record):
        benchmark_record(kernel="inline", operation="fwd", params={{"size": 1}}, time_us=kernel() / {})
"""


def test_a_kernel_that_lies_among_the_tests_is_gated(project, repository):
    repository.commit("Inline", {"toy/test_ops.py": INLINE.format(1, 1)})
    repository.write({"toy/test_ops.py": INLINE.format(2, 1)})
    (case,) = project.gate("main").cases
    assert (case.verdict, case.reason.startswith("with each side's own tests")) == ("slower", True)


@pytest.mark.parametrize(
    ("arguments", "verdict"), [(["./perf/ops.py"], "slower"), (["perf", "-o", "python_files=ops.py"], "uncompared")]
)
def test_a_test_in_a_file_of_any_name_cannot_hide_a_slowdown(project, repository, arguments, verdict):
    repository.commit("Move", {"perf/ops.py": INLINE.format(1, 1), **toy.config(pytest=arguments)})
    repository.write({"perf/ops.py": INLINE.format(1, 2), **toy.library(mul=200)})
    assert verdicts(project.gate("main")) == {("inline.fwd", 1): verdict}


def test_a_bandwidth_that_is_no_number_leaves_the_time():
    recorder = fixtures.Recorder("test_it", {}, "")
    recorder.record("op", "fwd", {}, 2, bandwidth_gbs=float("nan"))
    assert [(one.value, one.bytes_moved) for one in recorder.records()] == [(2e-6, None)]


def test_a_time_computed_from_one_timing_keeps_its_kernels(monkeypatch):
    def on_a_card(name, *_):
        return Measurement.of_round([8e-6], launches=[Kernel(name=name, time_s=6e-6)], kernel_hash=name)

    monkeypatch.setattr(fixtures, "time_call", on_a_card)
    recorder = fixtures.Recorder("test_it", {}, "")
    ours, theirs = recorder.timer("ours"), recorder.timer("theirs")
    for time_us in (round(ours / 2, 2), 2 * theirs - 4, (ours + theirs + ours) / 3, 5):
        recorder.record("op", "fwd", {}, time_us)
    records = recorder.records()
    assert [one.value * 1e6 for one in records] == pytest.approx([4, 12, 8, 5])
    assert [one.kernel_hash for one in records] == ["ours", "theirs", None, None]
    assert (records[0].launches[0].time_s, records[1].launches) == (pytest.approx(3e-6), None)
