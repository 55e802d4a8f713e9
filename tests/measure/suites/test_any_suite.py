"""Ordinary asv suites, and cases that go wrong."""

import pytest

from tests.support import toy


def bench(repository, suite, *arguments, exit_code=0, files=None):
    toy.start(repository, files, suite)
    cases = repository.json("bench", *arguments, exit_code=exit_code)["cases"]
    return {(case["benchmark"].rpartition(".")[2], *case["params"].values()): case for case in cases}


@pytest.mark.parametrize(("line", "collects"), [("", True), ("gc.set_threshold(0)", False), ("gc.disable()", False)])
def test_garbage_is_collected_after_the_import_unless_the_suite_forbids_it(repository, line, collects):
    suite = f"""
        import gc
        {line}

        def track_collections():
            before = gc.get_stats()[0]["collections"]
            kept = [[] for _ in range(200_000)]
            return gc.get_stats()[0]["collections"] - before
    """
    assert (bench(repository, suite)["track_collections",]["value"] > 0) == collects


def test_every_kind_of_benchmark_runs(repository):
    suite = """
        import time
        from asv_runner.benchmarks.mark import SkipNotImplemented, skip_for_params

        def time_sleep():
            time.sleep(0.002)

        def timeraw_import():
            return "import toy; toy.COSTS"
        timeraw_import.repeat = 1

        def mem_list():
            return [0] * 1000

        def peakmem_block(megabytes):
            block = b"x" * (megabytes << 20)
        peakmem_block.params = [200, 1]

        def track_milliseconds():
            return 5
        track_milliseconds.unit = "ms"

        class Cached:
            params = [1, 2, 3, 4]

            def setup_cache(self):
                open("file", "w").write("100")
                return 20

            def setup(self, cache, n):
                assert not hasattr(self, "total")
                self.total = cache + n + int(open("file").read())

            @skip_for_params([(2,)])
            def track_total(self, cache, n):
                if n == 3:
                    raise SkipNotImplemented("not three")
                return self.total
    """
    cases = bench(repository, suite)
    assert cases["time_sleep",]["value"] >= 0.002
    assert cases["timeraw_import",]["status"] == "ok"
    assert 8000 <= cases["mem_list",]["value"] < 9000
    assert cases["peakmem_block", 200]["value"] - cases["peakmem_block", 1]["value"] > 150e6
    assert (cases["track_milliseconds",]["value"], cases["track_milliseconds",]["unit"]) == (0.005, "seconds")
    assert [cases["track_total", n]["value"] for n in (1, 2, 3, 4)] == [121, None, None, 124]
    assert cases["track_total", 3]["reason"] == "not three"


@pytest.mark.parametrize("launch_method", ["forkserver", "spawn"])
def test_a_case_that_fails_skips_hangs_or_dies_is_recorded_and_the_others_are_measured(repository, launch_method):
    suite = """
        import os, signal, time

        class Mixed:
            params = ["first", "fails", "skips", "exits", "crashes", "last"]

            def setup(self, how):
                if how == "skips":
                    raise NotImplementedError("needs a card")

            def track_it(self, how):
                if how == "fails":
                    raise ValueError("bad shape")
                if how == "exits":
                    print("out of memory", flush=True)
                    os._exit(9)
                if how == "crashes":
                    os.kill(os.getpid(), signal.SIGSEGV)
                return 1

        # By itself, so that no sound case has to beat the short timeout.
        class Hanging:
            params, timeout = ["hangs"], 1

            def track_it(self, how):
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                time.sleep(600)
    """
    toy.start(repository, toy.config({"launch_method": launch_method}), suite)
    repository.perf_history("run", exit_code=3)
    order = ["first", "fails", "skips", "hangs", "exits", "crashes", "last"]
    rows = toy.stored(repository).set_index("params").loc[[f'{{"param1": "{how}"}}' for how in order]]
    assert list(rows["status"]) == ["ok", "failed", "skipped", "failed", "failed", "failed", "ok"]
    assert list(rows["reason"][1:6]) == [
        "ValueError: bad shape (ops.py:13)",
        "needs a card",
        "timed out after 1 s",
        "its process exited with code 9. out of memory",
        "its process was killed (Segmentation fault).",
    ]


def test_a_failing_setup_cache_fails_only_its_own_cases(repository):
    suite = """
        def track_alone(): return 1

        class Cached:
            def setup_cache(self): raise OSError("no data")
            def track_user(self): return 1
    """
    cases = bench(repository, suite, exit_code=3)
    assert "setup_cache failed: OSError: no data" in cases["track_user",]["reason"]
    assert cases["track_alone",]["status"] == "ok"


def test_hundreds_of_unsupported_cases_cost_no_process_each(repository, tmp_path):
    suite = f"""
        import os

        def setup(n):
            print(os.getpid(), file=open("{tmp_path}/pids", "a"))
            raise NotImplementedError

        params = list(range(150))
        def time_one(n): pass
        def peakmem_other(n): pass
    """
    cases = bench(repository, suite, "--rounds", "3")
    assert [case["status"] for case in cases.values()] == ["skipped"] * 300
    pids = (tmp_path / "pids").read_text().split()
    assert (len(pids), len(set(pids))) == (300, 1)


def test_the_suite_is_imported_once_and_each_round_is_a_fresh_process(repository, tmp_path):
    suite = f"""
        import os
        print("import", file=open("{tmp_path}/imports", "a"))
        def track_pid(): return os.getpid()
    """
    toy.start(repository, suite=suite)
    repository.perf_history("run")
    assert len({samples[0] for samples in toy.stored(repository)["samples"][0]}) == 3
    assert (tmp_path / "imports").read_text() == "import\n"


def test_one_benchmark_cannot_spoil_the_next(repository):
    suite = """
        import toy
        def track_spoiler(): return toy.COSTS.pop("add")
        def track_victim(): return toy.COSTS["add"]
    """
    assert bench(repository, suite)["track_victim",]["value"] == 100


def test_a_suite_that_starts_threads_on_import_is_not_forked(repository):
    suite = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        timeout = 120
        def track_pooled(): return pool.submit(int, "4").result()
    """
    assert bench(repository, suite)["track_pooled",]["value"] == 4


def test_a_suite_that_runs_torch_on_import_does_not_hang(repository):
    suite = """
        import torch
        torch.set_num_threads(2)
        DATA = torch.ones(1 << 22) * 2
        timeout = 120
        def track_sum(): return float(DATA.sum())
    """
    assert bench(repository, suite)["track_sum",]["value"] == 1 << 23


def test_a_time_that_cannot_be_true_is_a_failure(repository):
    suite = """
        def track_time(text): return float(text)
        track_time.params, track_time.unit = ["0", "-1", "nan", "inf", "1"], "seconds"

        def track_count(text): return float(text)
        track_count.params = ["0", "-1", "nan", "inf"]

        def track_text(): return "fast"
    """
    statuses = [case["status"] for case in bench(repository, suite, exit_code=3).values()]
    assert statuses == ["failed"] * 4 + ["ok"] + ["ok", "ok", "skipped", "failed"] + ["failed"]


def test_variables_of_asvs_matrix_reach_the_benchmarks(repository):
    files = toy.config({"matrix": {"env_nobuild": {"THREADS": ["3"]}}})
    cases = bench(repository, "import os\ndef track_threads(): return int(os.environ['THREADS'])", files=files)
    assert cases["track_threads",]["value"] == 3
