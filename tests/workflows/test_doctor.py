"""`perf-history doctor`. Its checks of an Ascend host are in tests/measure/devices/npu."""

import compileall
import contextlib
import json
import platform
import sys
from types import SimpleNamespace

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from perf_history.cli.main import app
from perf_history.model.measurement import Measurement
from perf_history.workflows.doctor import duration, host_checks
from tests.support import toy


def doctor(folder, *arguments, exit_code=0):
    """What is not ok, as (status, area, message); then all that was said."""
    with contextlib.chdir(folder):
        done = CliRunner().invoke(
            app, ["doctor", "--json", "--device", "cpu", *map(str, arguments)], catch_exceptions=False
        )
    assert done.exit_code == exit_code, done.output
    checks = json.loads(done.stdout)["checks"]
    # The machine's load, free space and bytecode are not the test's to choose.
    hosts = ("The load is ", " has only ", "no cached bytecode")
    faults = [one for one in checks if one["status"] != "ok" and not any(words in one["message"] for words in hosts)]
    return [(c["status"], c["area"], c["message"]) for c in faults], "\n".join(c["message"] for c in checks)


def test_a_sound_project_is_tried_and_left_as_it_was(repository):
    toy.start(repository)
    report = repository.perf_history("doctor", "--device", "cpu").stdout
    areas = {line.split()[1] for line in report.splitlines() if line.startswith("ok")}
    assert areas == {"machine", "device", "toolchain", "configuration", "suite", "store"}
    assert "4 cases of 4 to run on cpu" in report
    assert report.count("100 us") == 1
    assert "for 4 cases, a gate will take about" in report
    assert report.splitlines()[-1].startswith("Nothing to mend")
    assert not repository.store.exists()
    assert not (repository.root / "results").exists()


def test_failing_cases_and_damaged_files_are_named_with_exit_code_3(repository, tmp_path):
    toy.start(repository, {**toy.library(mul=None), "benchmarks/other.py": "import absent_module"})
    (damaged := repository.store / "runs/cut.parquet").parent.mkdir(parents=True)
    damaged.write_bytes(b"PAR1")
    faults, _ = doctor(repository.root, "-K", "size=2", exit_code=3)
    assert [fault[:2] for fault in faults] == [("broken", "suite"), ("broken", "suite"), ("broken", "store")]
    for (_, _, message), named in zip(faults, ("absent_module", "mul", str(damaged)), strict=True):
        assert named in message

    assert doctor(tmp_path, "--store", repository.store, exit_code=3)[0] == faults[-1:]


@pytest.mark.parametrize(
    ("files", "area", "advice"),
    [
        (toy.config(treshold=0.1), "configuration", "Did you mean 'threshold'?"),
        ({"asv.conf.json": None}, "configuration", "No asv.conf.json"),
        (toy.config({"repo": "https://example.invalid/other.git"}), "configuration", "Clone it"),
        (toy.config(source_roots=["absent"]), "suite", "Check `source_roots`"),
    ],
)
def test_a_wrong_setting_is_one_error_with_exit_code_2(repository, files, area, advice):
    toy.start(repository)
    repository.write(files)
    ((status, where, message),), _ = doctor(repository.root, exit_code=2)
    assert (status, where) == ("error", area)
    assert advice in message


def test_one_fault_hides_no_other(repository):
    toy.start(repository, {**toy.config({"branches": ["trunk"]}, store="taken"), "taken": "", "perf-triage.toml": "["})
    repository.write({".git/shallow": repository.git("rev-parse", "HEAD") + "\n"})
    faults, _ = doctor(repository.root, "--device", "tpu", exit_code=2)
    expected = ["cannot time a device 'tpu'", "perf-triage.toml", "no branch 'trunk'", "--unshallow", "is not a folder"]
    for (_, _, message), advice in zip(faults, expected, strict=True):
        assert advice in message


def test_doctor_does_not_queue_behind_a_run(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PERF_HISTORY_LOCK_DIR", str(tmp_path))
    toy.start(repository)
    with FileLock(tmp_path / "perf-history-cpu.lock"):
        ((status, _, message),), said = doctor(repository.root)
    assert (status, message[:28]) == ("warning", "Another run holds the device")
    assert "4 cases" in said
    assert "100 us" not in said


@pytest.mark.parametrize(
    ("machine", "glibc", "warns"), [("aarch64", "2.4", 1), ("aarch64", "2.34", 0), ("x86_64", "2.28", 0)]
)
def test_an_arm_hosts_glibc_must_do_for_tilelang(monkeypatch, machine, glibc, warns):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    assert sum("needs glibc 2.34" in check.message for check in host_checks.machine()) == warns


@pytest.mark.parametrize(
    ("cases", "status", "said"),
    [
        (4, "ok", "a gate will take about 4 min, or up to 9 min if some are noisy, and a nightly commit about 92 s"),
        (100, "warning", "a gate will take about 36 min, or up to 80 min"),
        (400, "warning", "a gate will take about 136 min"),
    ],
)
def test_the_time_of_a_gate_counts_a_rounds_fixed_cost_once(monkeypatch, cases, status, said):
    """A round costs 10 s and 1 s for each case. Compiling and the oracle each cost 3 s more for each case."""
    clock, checked = [0], set()

    def run_round(some):
        clock[0] += 10 + len(some) + 3 * len(set(some) - checked)
        checked.update(some)

    def prepare(some):
        clock[0] += 10 + 3 * len(some)

    monkeypatch.setattr(duration, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    session = SimpleNamespace(prepare=prepare, run_round=run_round, measurements=[Measurement()] * cases)
    pace = duration.measure_pace(session, range(cases), import_s=16)
    check = duration.duration_check(pace, cases, SimpleNamespace(gate_budget_s=None, rounds=3))
    assert (check.status, said in check.message) == (status, True), check.message


def test_the_report_of_a_fault_holds_the_hosts_facts_and_no_secret(repository, tmp_path, monkeypatch):
    toy.start(
        repository, toy.config({"repo": "https://robot:s3cr3t@example.invalid/x", "matrix": {"env": {"A": "s3cr3t"}}})
    )
    for name in ("GITHUB_TOKEN", "PERF_HISTORY_REMOTE", "TORCH_HUB_TOKEN"):
        monkeypatch.setenv(name, "s3cr3t")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "0,2")
    faults, _ = doctor(repository.root, "--no-timing", "--report", path := tmp_path / "new/fault.json", exit_code=2)
    report = json.loads(path.read_text())
    assert "s3cr3t" not in path.read_text()
    assert [check["area"] for check in report["checks"] if check["status"] == "error"] == [faults[0][1]]
    assert report["variables"]["ASCEND_RT_VISIBLE_DEVICES"] == "0,2"
    assert report["commands"]["git --version"][0].startswith("git version")
    assert f"pytest=={pytest.__version__}" in report["packages"]
    assert report["settings"]["repo"] == "https://example.invalid/x"


@pytest.mark.parametrize(("may_write", "is_compiled", "warns"), [(False, False, 1), (False, True, 0), (True, False, 0)])
def test_a_package_that_is_compiled_at_every_import_is_named(tmp_path, monkeypatch, may_write, is_compiled, warns):
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", not may_write)
    if is_compiled:
        compileall.compile_dir(tmp_path, quiet=1)

    checks = list(host_checks.bytecode("heavy"))

    assert [(one.status, f"compileall -q {tmp_path}`" in one.message) for one in checks] == [("warning", True)] * warns
