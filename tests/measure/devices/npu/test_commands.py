"""`run` and `gate` on the double of torch_npu, and the guard that keeps its times out of real stores."""

import json

import pytest

from perf_history import Project
from perf_history.measure.devices.npu.device import NpuDevice
from perf_history.measure.devices.stand_in import THROWAWAY_MARK
from perf_history.system.errors import UserError
from tests.measure.devices.npu.host import DOUBLE
from tests.support import kernel_toy, toy

ONE_CASE = ("-K", "hidden=256")


@pytest.fixture
def project(repository, host):
    kernel_toy.start(repository)
    return repository


def results_in(folder):
    return [*folder.rglob("*.parquet"), *folder.rglob("results/*/*-*.json")]


def test_run(project, tmp_path):
    (tmp_path / THROWAWAY_MARK).touch()
    project.perf_history("run", "--rounds", "1", *ONE_CASE)
    (row,) = toy.stored(project).itertuples()
    assert (row.machine, row.method) == ("Ascend950PR_9579 (test double)", "device:test-double/cold-l2=read/span")
    assert row.value == pytest.approx(1.131e-6, rel=0.005)
    assert (row.peak_memory_bytes, row.ceiling_gbs) == (256 * 64 * 4, pytest.approx(1000, rel=0.005))
    assert json.loads(row.toolchain).items() >= {"driver": "25.7.rc1.6", "toolkit": "9.2.0"}.items()
    assert json.loads(row.conditions)["health"] == "OK"


def test_a_crash_in_the_trace_costs_its_own_case_alone(project, tmp_path, torch_preloaded):
    (tmp_path / THROWAWAY_MARK).touch()
    # Checked and launched without fault, the case of 128 rows dies only under the profiler.
    dies = "import os, sys; len(x) == 128 and sys._getframe(3).f_code.co_name == 'add'"
    project.write(kernel_toy.library(f"{dies} and os.abort(); return x * 2"))
    cases = project.json("bench", exit_code=3)["cases"]
    assert [case["status"] for case in cases] == ["ok", "failed", "ok"]
    assert "was killed" in cases[1]["reason"]
    assert (cases[2]["kernel_count"], cases[2]["value"]) == (1, pytest.approx(1.131e-6, rel=0.005))


def test_a_pytest_benchmark_gets_the_cards_timer_and_its_ceiling(project, tmp_path, torch_preloaded):
    test = """
        import torch, torch_npu

        def test_scale(benchmark_timer, benchmark_record):
            x = torch.ones(64, 256, device="npu")
            time_us = benchmark_timer(lambda: x * 2)
            benchmark_record(kernel="scale", operation="fwd", params={}, time_us=time_us, bandwidth_gbs=8 / time_us)
    """
    fixtures = "import pytest\nbenchmark_timer, benchmark_record = (pytest.fixture(lambda: None) for _ in range(2))"
    (tmp_path / THROWAWAY_MARK).touch()
    project.write({"tests/test_scale.py": test, "tests/conftest.py": fixtures, **toy.config(pytest=["tests"])})
    (row,) = Project(project.root / "asv.conf.json").bench().rows
    assert (row.method, row.bytes_moved) == ("device:test-double/cold-l2=read/span", 8000)
    assert (row.value, row.ceiling_gbs) == pytest.approx((1.131e-6, 1000), rel=0.005)


def test_a_kernel_that_is_wrong_only_among_other_cases_is_wrong(project, tmp_path, torch_preloaded):
    (tmp_path / THROWAWAY_MARK).touch()
    # Each of the two checking processes sees one case, and the timing process sees both.
    project.write(kernel_toy.library("return x * (2 if globals().setdefault('rows', len(x)) == len(x) else 3)"))
    cases = project.json("bench", "-K", "hidden<256", exit_code=3)["cases"]
    assert sorted(case["status"] for case in cases) == ["ok", "wrong"]


@pytest.mark.parametrize("command", [("run", "--machine", "a5"), ("gate", "main"), ("bisect", "main~1", "main")])
def test_no_command_times_a_double_in_a_real_project(project, tmp_path, command):
    project.commit("Another")
    assert "test double or a mock" in project.perf_history(*command, exit_code=2).stderr
    assert results_in(tmp_path) == []


@pytest.mark.parametrize("throwaway", ["project", "elsewhere"])
def test_the_store_and_asvs_results_must_both_be_throwaway(project, tmp_path, throwaway, monkeypatch):
    monkeypatch.setattr(NpuDevice, "is_stand_in", lambda self: True)
    monkeypatch.setattr("perf_history.measure.context.open_device", lambda kind, **_: NpuDevice())
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / throwaway / THROWAWAY_MARK).touch()
    with pytest.raises(UserError, match="test double or a mock"):
        Project(project.root / "asv.conf.json", tmp_path / "elsewhere/store").run(device="npu")


def test_plain_asv_cannot_time_a_double(host):
    script = """if True:
        from perf_history import KernelSuite
        try:
            type("Suite", (KernelSuite,), {"case": None})().track_latency()
        except Exception as error:
            print(error)
    """
    assert "test double or a mock" in host.python("-c", script)


def test_a_mock_that_only_the_measuring_process_imports_is_refused(host, tmp_path):
    (vendor := tmp_path / "vendor/torch_npu").mkdir(parents=True)
    (vendor / "__init__.py").touch()
    (vendor / "_C.so").touch()
    script = f"""if True:
        import os, sys
        from perf_history.measure.devices.npu.device import NpuDevice
        sys.path.insert(0, {str(vendor.parent)!r})
        print(NpuDevice().model())
        os.environ.update(NpuDevice().environment())
        sys.path.insert(0, {str(DOUBLE)!r})
        try:
            NpuDevice().time_each([print], 1)
        except Exception as error:
            print(error)
    """
    model, refusal = host.python("-c", script).splitlines()
    assert model == "Ascend950PR_9579"
    assert "a mock of torch_npu" in refusal


def test_torch_npu_without_cann_is_explained_and_leaves_the_cpu_usable(project, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH")
    done = project.perf_history("bench", "--list", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "Timing on cpu, and not on the Ascend card: torch_npu is installed, but CANN's" in done.stderr
    assert "hidden=64" in done.stdout
