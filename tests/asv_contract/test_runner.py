"""The internals of asv and asv_runner that measuring leans on, and plain asv with our plugin."""

import json
import subprocess
import sys

from asv import runner, util

from tests.support import toy

VARIED_SUITE = """
    import abc
    from asv_runner.benchmarks.mark import parameterize, skip_benchmark

    def time_function(): pass
    def _time_private(): pass

    @skip_benchmark
    def time_switched_off(): pass

    def renamed(): pass
    renamed.benchmark_name = "custom.track_name"

    @parameterize({"n": [1, 2], "kind": [int, "text"]})
    def mem_decorated(n, kind): return [0] * n

    class Base(abc.ABC):
        params = [object(), object()]
        timeout = 7
        @abc.abstractmethod
        def make(self): pass
        def setup_cache(self): return 1
        def track_inherited(self, cache, item): return cache

    class Derived(Base):
        def make(self): pass
"""


def test_we_discover_what_asv_discovers(repository, tmp_path):
    toy.start(
        repository, {"benchmarks/deep/__init__.py": "", "benchmarks/deep/er.py": "def peakmem_x(): pass"}, VARIED_SUITE
    )
    listing = tmp_path / "listing.json"
    subprocess.check_call(
        [sys.executable, runner.BENCHMARK_RUN_SCRIPT, "discover", repository.root / "benchmarks", listing]
    )
    theirs = {entry["name"]: entry for entry in json.loads(listing.read_text())}
    repository.perf_history("run", "--rounds", "1", exit_code=3)
    ours = json.loads((repository.root / "results/benchmarks.json").read_text())
    assert len(theirs) == 5
    assert ours == {**theirs, "version": 2}


def test_timing_attributes_follow_the_suite_and_later_rounds_keep_the_number(repository):
    suite = """
        import itertools
        ticks = itertools.count()

        def time_counted(): pass
        time_counted.timer = lambda: next(ticks)
        time_counted.number, time_counted.repeat, time_counted.rounds = 4, 3, 2

        class Late:
            def setup(self): self.repeat = 2
            def time_late(self): pass
    """
    toy.start(repository, suite=suite)
    repository.perf_history("run")
    rows = toy.stored(repository).set_index("benchmark")
    counted, late = rows.loc["ops.time_counted"], rows.loc["ops.Late.time_late"]
    assert ([list(samples) for samples in counted.samples], counted.calls_per_sample) == ([[0.25] * 3] * 2, 4)
    assert [len(samples) for samples in late.samples] == [2, 2, 2]


def test_commands_are_interpolated_as_we_unpack_them():
    command = util.interpolate_command("in-dir={env_dir} return-code=0,5 A=b python 'x y'", {"env_dir": "/e"})
    assert command == (["python", "x y"], {"A": "b"}, {0, 5}, "/e")


def test_plain_asv_and_run_fill_one_series_and_read_each_other(repository, tmp_path):
    home = {"HOME": str(tmp_path)}
    first = toy.start(repository)
    second = repository.commit("Slower", toy.library(add=200))
    third = repository.commit("Same")
    repository.asv("run", f"{first}^!", env=home)
    repository.asv("run", f"{second}^!", "--bench", "'mul'", "--parallel", "2", env=home)
    # A threshold that keeps `run` from measuring again to confirm the change.
    measured = repository.json("run", "--threshold", "500%", env=home)["cases"]
    assert {(case["commit"], case["params"]["op"]) for case in measured} == {
        (second, "add"),
        (third, "add"),
        (third, "mul"),
    }
    repository.perf_history("alerts")

    rows = toy.stored(repository)
    assert len(rows) == 12
    assert rows.groupby(["machine", "env", "benchmark", "params"]).size().tolist() == [3] * 4

    repository.asv("run", f"{first}^!", "--machine", "another", env=home)
    table = repository.asv("compare", first, third, "--only-changed", env=home).stdout
    assert [line.split("|")[4].strip() for line in table.splitlines() if "track_latency" in line] == ["2", "2"]

    repository.asv("publish", env=home)
    (graph,) = (
        path
        for path in repository.root.glob(f"html/graphs/branch-main/*/*/{toy.BENCHMARK}.json")
        if "another" not in str(path)
    )
    assert [round(values[0] * 1e6) for _, values in json.loads(graph.read_text())] == [100, 200, 200]


def test_asv_continuous_runs_each_commits_code(repository, tmp_path):
    first = toy.start(repository)
    second = repository.commit("Slower", toy.library(add=200))
    assert (
        "PERFORMANCE DECREASED"
        in repository.asv("continuous", first, second, exit_code=1, env={"HOME": str(tmp_path)}).stdout
    )


def test_a_case_that_asv_left_null_without_running_it_is_still_measured(repository, tmp_path):
    toy.start(repository)
    repository.asv("run", env={"HOME": str(tmp_path)})
    repository.write({"benchmarks/ops.py": toy.SUITE.replace("[1, 2]", "[1, 2, 3]")})
    repository.asv("run", "--bench", "'add'", env={"HOME": str(tmp_path)})
    assert [case["params"] for case in repository.json("run")["cases"]] == [{"op": "mul", "size": 3}]
