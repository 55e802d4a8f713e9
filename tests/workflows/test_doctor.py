"""`perf-history doctor`. Its checks of an Ascend host are in tests/measure/devices/npu."""

import contextlib
import json

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from perf_history.cli.doctor import app
from tests.support import toy


def doctor(folder, *arguments, exit_code=0):
    """What is not ok, as (status, area, message); then all that was said."""
    with contextlib.chdir(folder):
        done = CliRunner().invoke(app, ["--json", "--device", "cpu", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    checks = json.loads(done.stdout)["checks"]
    # The machine's load and free space are not the test's to choose.
    faults = [check for check in checks if check["status"] != "ok" and check["message"][:12] != "The load is "]
    faults = [check for check in faults if " has only " not in check["message"]]
    return [(c["status"], c["area"], c["message"]) for c in faults], "\n".join(c["message"] for c in checks)


def test_a_sound_project_is_tried_and_left_as_it_was(repository):
    toy.start(repository)
    report = repository.perf_history("doctor", "--device", "cpu").stdout
    areas = {line.split()[1] for line in report.splitlines() if line.startswith("ok")}
    assert areas == {"machine", "device", "toolchain", "configuration", "suite", "store"}
    assert "4 cases of 4 to run on cpu" in report
    assert report.count("100 us") == 1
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
