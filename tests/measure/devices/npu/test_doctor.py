"""`perf-history doctor` on the stand-in for an Ascend host."""

from perf_history.measure.devices.npu.device import NpuDevice
from perf_history.workflows.doctor import host_checks
from tests.measure.devices.npu.host import DOUBLE, Card
from tests.support import toy


def test_a_host_with_faults_of_several_kinds(repository, host):
    toy.start(repository)
    host.show(Card(0), Card(1, "Alarm"), Card(2, busy=80, processes=1))
    report = repository.perf_history(
        "doctor", exit_code=2, env={"BISHENG_HOME": "/absent", "INF_NAN_MODE_FORCE_DISABLE": "1"}
    ).stdout
    expected = {
        "driver 25.7.rc1.6, toolkit 9.2.0": "ok",
        "GB/s by device:test-double/cold-l2=read/span": "ok",
        "loses NaN": "warning",
        "health Alarm": "warning",
        "80% busy": "warning",
        "test double or a mock": "error",
    }
    assert {text: line.split()[0] for line in report.splitlines() for text in expected if text in line} == expected


def test_the_cause_behind_a_failed_import_of_torch_is_shown(host, tmp_path, monkeypatch):
    (tmp_path / "torch_npu.py").write_text(
        "try:\n    raise ImportError('libhccl.so is missing')\nexcept ImportError as error:\n"
        "    raise RuntimeError('Failed to load the backend') from error"
    )
    (tmp_path / "torch.py").write_text("import torch_npu")
    monkeypatch.setenv("PYTHONPATH", host.variables["PYTHONPATH"].replace(str(DOUBLE), str(tmp_path)))
    (check,) = host_checks.timer(NpuDevice())
    assert check.status == "error"
    assert check.message.endswith("ImportError: libhccl.so is missing RuntimeError: Failed to load the backend")


def test_a_missing_kernel_compiler_is_named(host, monkeypatch):
    device = NpuDevice()
    monkeypatch.setenv("PATH", str(host.root / "bin"))
    monkeypatch.setenv("BISHENG_HOME", "/absent")
    assert "TileLang needs bisheng" in list(host_checks.toolchain(device))[-1].message
    host.program("bisheng", "true")
    assert "bisheng" not in list(host_checks.toolchain(device))[-1].message


def test_a_cann_whose_headers_lack_what_tilelang_uses_is_named(host):
    def broken():
        return [check.message for check in host_checks.toolchain(NpuDevice()) if check.status == "broken"]

    (header := host.cann / "x86_64-linux/asc/include/c_api/utils/enum.h").parent.mkdir(parents=True)
    header.write_text("enum class asc_load_l2_cache_mode {};")
    assert "CANN 9.2.0 lack asc_pack_to_high, asc_pack_to_low, so" in broken()[0]
    header.with_name("pack.h").write_text("void asc_pack_to_high(); void asc_pack_to_low();")
    assert broken() == []
