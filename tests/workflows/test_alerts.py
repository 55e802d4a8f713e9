"""`alerts`, `accept` and `report` as people call them."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from perf_history.report.alerts.markdown import MAX_BYTES, alerts_markdown
from tests.support.history import BENCHMARK, commit_at, noisy
from tests.support.places import SHARED
from tests.support.repository import run_module

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="its data is in ../shared, which is absent")
STEP = [1e-3] * 10 + [1.2e-3] * 10


def call(folder, *arguments, exit_code=0):
    done = run_module("perf_history", *arguments, cwd=folder)
    assert done.returncode == exit_code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def listed(folder, *arguments, exit_code=0):
    return json.loads(call(folder, "alerts", "--json", *arguments, exit_code=exit_code).stdout)["alerts"]


def test_from_an_alert_to_its_acceptance(history):
    history.add(STEP, params={"hidden": 4096})
    (alert,) = listed(history.root, "--check", exit_code=1)
    assert [alert[key] for key in ("commit", "previous_commit", "direction", "state", "cause")] == [
        *(commit_at(10), commit_at(9), "slower", "open", "unknown")
    ]
    (case,) = alert["cases"]
    assert [case[key] for key in ("benchmark", "params", "machine")] == [BENCHMARK, {"hidden": 4096}, "H100"]
    assert [case[key] for key in ("before", "after", "ratio")] == pytest.approx([1e-3, 1.2e-3, 1.2])
    assert f"{alert['id']}  open: 1 case of {BENCHMARK} got slower (+20.0%)" in call(history.root, "alerts").stdout

    call(history.root, "accept", alert["id"][:5], "--reason", "more accurate")
    assert alert["id"] not in call(history.root, "alerts", "--check").stdout
    assert "accepted: more accurate" in call(history.root, "alerts", "--all").stdout


def test_check_passes_improvements_and_doubts(history):
    history.add(STEP[::-1]).add(noisy([1] * 19 + [2]), benchmark="other")
    assert [alert["state"] for alert in listed(history.root, "--check")] == ["unconfirmed", "open"]


def test_filters_keep_the_id_and_limits_apply(history):
    history.add(STEP, params={"hidden": 1}).add(STEP, params={"hidden": 2}).add(STEP, machine="A5")
    (alert,) = listed(history.root, "-K", "hidden=2", "--machine", "H100")
    assert (alert["id"], [case["params"] for case in alert["cases"]]) == (history.alerts()[0].id, [{"hidden": 2}])
    assert listed(history.root, "--threshold", "25%") == []
    assert listed(history.root, "--min-delta-us", "250") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["alerts", "--machine", "H10"], "Did you mean 'H100'"),
        (["alerts", "-K", "nothing"], "selects none"),
        (["alerts", "--store", "absent"], "no store at"),
        (["alerts", "--markdown", "."], "is a folder"),
        (["accept", "zz", "--reason", "why"], "no alert 'zz'"),
        (["accept", commit_at(10), "--reason", "why"], "is a commit, not an alert"),
        (["accept", "zz", "--reason", " "], "--reason is empty"),
    ],
)
def test_mistakes_are_explained(history, arguments, message):
    assert message in call(history.add(STEP).root, *arguments, exit_code=2).stderr
    assert not history.triage.exists()


def test_a_bare_store_needs_no_configuration_and_no_git(history, tmp_path):
    store = history.add(STEP).project.store.folder
    assert len(listed(tmp_path, "--store", store)) == 1
    page = call(tmp_path, "report", "--store", store, "--out", "site").stdout.splitlines()[-1]
    assert Path(page) == tmp_path.resolve() / "site" / "index.html"
    assert commit_at(10) in Path(page).read_text()


@pytest.mark.parametrize(
    "damaged", ["results/H100/1234abcd-host.json", "results/H100/machine.json", ".perf-history/store/runs/a.parquet"]
)
def test_a_truncated_file_is_named_and_the_rest_is_read(history, damaged):
    history.add(STEP)
    call(history.root, "export", "--format", "asv", "--out", "results")
    (history.root / damaged).write_text('{"version": 2, "resu')
    done = call(history.root, "alerts", "--check", exit_code=3)
    assert Path(damaged).name in done.stderr
    assert "got slower" in done.stdout
    page = Path(call(history.root, "report", exit_code=3).stdout.splitlines()[-1])
    assert page == history.root.resolve() / ".perf-history" / "site" / "index.html"
    assert commit_at(10) in page.read_text()


def test_users_text_stays_text_in_the_terminal_and_in_markdown(history):
    text = "a|b\n</script> @name [red]\x1b[2J 中文"
    history.add(STEP, params={"name": text}, commit_subject=text, machine=text)
    shown = call(history.root, "alerts", "--markdown", "alerts.md").stdout
    assert shown.count("a|b\\n</script> @name [red]\\x1b[2J 中文") == 3
    markdown = (history.root / "alerts.md").read_text()
    assert [line.count("|") for line in markdown.splitlines() if line.startswith("|")] == [6, 6, 6]
    assert not any(part in markdown for part in ("</script>", "@name", "\x1b"))
    assert "中文" in markdown


def test_a_terminal_without_unicode_gets_escapes(history):
    history.add(STEP, benchmark="中文")
    done = run_module("perf_history", "alerts", cwd=history.root, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "\\u4e2d\\u6587 got slower" in done.stdout) == (0, True)


def test_markdown_fits_a_github_comment(history):
    markdown = alerts_markdown(history.add(STEP).alerts() * 1000)
    assert len(markdown.encode()) < MAX_BYTES + 1000 < 65_536
    assert "did not fit" in markdown


@needs_shared
def test_planted_steps_in_an_asv_tree_are_found_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, SHARED / "tools" / "make-asv-tree", tmp_path, "100", "200"], check=True)
    found = [(alert["commit"], case["benchmark"]) for alert in listed(tmp_path) for case in alert["cases"]]
    planted = json.loads((tmp_path / "planted.json").read_text())
    assert sorted(found) == sorted((step["commit"], step["benchmark"]) for step in planted)


@needs_shared
def test_a_real_history_of_a_thousand_series_gives_a_handful_of_alerts(tmp_path):
    with tarfile.open(SHARED / "data" / "asv-trees.tar.xz") as archive:
        archive.extractall(tmp_path, [member for member in archive if "openblas" in member.name], filter="data")
    call(tmp_path, "import", "openblas/results", "--store", "store")
    alerts = listed(tmp_path, "--store", "store")
    largest = max(alerts, key=lambda alert: len(alert["cases"]))
    assert len(alerts) < 10
    assert (largest["direction"], largest["cause"]) == ("faster", "benchmark")
    assert len({case["machine"] for case in largest["cases"]}) == 3
