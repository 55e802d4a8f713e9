"""Kills `run` and fills its disk. PERF_HISTORY_ALL_FAULTS=1 runs every seed."""

import json
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import pytest

from perf_history.measure.processes import janitor
from perf_history.measure.processes.scratch import open_scratch
from perf_history.store.folder import Store
from tests.fleet import doubles
from tests.support import toy
from tests.support.repository import ScratchRepository
from tests.workflows.faults import killing, scenarios
from tests.workflows.faults.disk import small_disk

COMMITS = 4
# Like a compiler, the benchmark needs temporary space and starts a process, which it leaves running.
WORK = (
    "import subprocess, tempfile; subprocess.Popen(['sleep', '600']); "
    "file = tempfile.NamedTemporaryFile(); file.write(bytes(300_000)); file.close()"
)


@dataclass
class Scenario:
    """A project whose first commit is measured. All that `run` writes goes under `output`."""

    root: Path
    output: Path
    commits: list[str]
    env: dict[str, str]

    def run(self, **how):
        return killing.run("run", "--rounds", "1", cwd=self.root, env=self.env, **how)

    def copied_to(self, folder):
        root = shutil.copytree(self.root, folder / "project")
        return Scenario(root, root / "output", self.commits, {**self.env, "TMPDIR": str(root / "output/tmp")})

    def stored(self):
        return [round(value) - 1000 for value in scenarios.values(Store(self.output / "store"))]

    def processes(self):
        """Those that were started with this scenario's environment."""
        marked = psutil.process_iter(["environ", "status"])
        return [
            process
            for process in marked
            if (process.info["environ"] or {}).get("TMPDIR", "").startswith(self.env["TMPDIR"])
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]

    def check_meanwhile(self, said):
        doubles.wait_until(lambda: not self.processes())
        assert list(self.output.glob("tmp/perf-history-*")) == []
        stored = self.stored()
        reported = [number for number, commit in enumerate(self.commits) if f"stored {commit[:8]}" in said]
        assert len(reported) == len(re.findall(r"stored \w+:", said))
        assert {0, *reported} <= set(stored)
        assert len(stored) == len(set(stored))
        for path in self.output.glob("results/**/*.json"):
            json.loads(path.read_text())

    def check_finished(self, said):
        self.check_meanwhile(said)
        assert self.stored() == list(range(COMMITS))
        for commit in self.commits:
            assert list(self.output.glob(f"results/*/{commit[:8]}-*.json"))
        assert killing.leftovers(self.output) == []


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenario")
    repository = ScratchRepository(folder / "project")
    commits = doubles.numbered_commits(repository, folder / "log", COMMITS, seconds=0.05, before=WORK)
    repository.write(toy.config({"results_dir": "output/results"}, store="output/store"))
    cards = doubles.DoubledCards(folder / "cards")
    cards.set(0, 1)
    (repository.root / "output/tmp").mkdir(parents=True)
    env = {**cards.env("0"), "PERF_HISTORY_LOCK_DIR": str(folder)}
    repository.perf_history("run", commits[0], "--rounds", "1", env=env)
    return Scenario(repository.root, repository.root / "output", commits, env)


@pytest.fixture(scope="module", params=["0", "0,1"], ids=["one card", "two cards"])
def rehearsed(request, original, tmp_path_factory):
    """The scenario, and the steps that `run` takes when nothing disturbs it."""
    scenario = original.copied_to(tmp_path_factory.mktemp("rehearsal"))
    scenario.env["CUDA_VISIBLE_DEVICES"] = request.param
    steps = finish(scenario).steps
    return Scenario(original.root, original.output, original.commits, scenario.env), steps


def finish(scenario):
    done = scenario.run()
    assert done.exit_code == 0, done.stderr
    scenario.check_finished(done.stderr)
    return done


@pytest.mark.parametrize("seed", killing.seeds(full=40, default=1))
def test_a_killed_run_loses_nothing_frees_its_cards_and_is_finished_by_the_next(rehearsed, seed, tmp_path):
    original, steps = rehearsed
    # Most steps remove a file of a checkout, and one of those is like the next.
    varied = [at for at, (call, _) in enumerate(steps) if call not in ("os.remove", "os.rmdir") or at % 20 == 0]
    moment = killing.choose_moment(seed, [steps[at] for at in varied], longest_delay_s=0.3)

    # A delay after one of the last steps may outlast the command.
    for attempt, delay_s in enumerate([moment.delay_s, 0]):
        scenario = original.copied_to(tmp_path / str(attempt))
        done = scenario.run(kill_at=replace(moment, step=varied[moment.step], delay_s=delay_s))
        if done.exit_code:
            break

    assert done.was_killed, done
    scenario.check_meanwhile(done.stderr)
    finish(scenario)


@pytest.mark.parametrize("rehearsed", ["0"], indirect=True, ids=["one card"])  # whose steps have a fixed order
def test_a_commit_that_was_stored_just_before_the_kill_still_reaches_asv(rehearsed, tmp_path):
    original, steps = rehearsed
    scenario = original.copied_to(tmp_path)
    exporting = next(at for at, (_, what) in enumerate(steps) if "results/.perf-history.lock" in what)

    scenario.run(kill_at=killing.Moment(exporting))

    assert (scenario.stored(), len(list(scenario.output.glob("results/*/*-host.json")))) == ([0, 1], 1)
    finish(scenario)


@pytest.mark.parametrize("free_kib", [0, 4, 40, 120, 200, 300, 400, 500, 600] if killing.ALL_FAULTS else [400])
def test_a_full_disk_is_named_and_is_not_stored_as_the_commits_failure(original, free_kib, tmp_path):
    scenario = original.copied_to(tmp_path)
    shutil.move(scenario.output, tmp_path / "before")
    with small_disk(scenario.output) as disk:
        if not disk.holder:
            pytest.skip("needs a mount namespace")
        scenario.output = shutil.copytree(tmp_path / "before", disk.view, dirs_exist_ok=True)

        done = disk.run("run", "--rounds", "1", cwd=scenario.root, free_bytes=free_kib * 1024, env=scenario.env)

        if done.returncode or free_kib <= 400:
            assert done.returncode == 2, done.stderr
            assert "No space left" in done.stderr or "disk is full" in done.stderr, done.stderr
        scenario.check_meanwhile(done.stderr)
        done = disk.run("run", "--rounds", "1", cwd=scenario.root, env=scenario.env)
        assert done.returncode == 0, done.stderr
        scenario.check_finished(done.stderr)


def test_a_checkout_whose_janitor_died_too_is_removed_by_the_next_command(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with open_scratch() as live:
        abandoned = shutil.copytree(live.folder, tmp_path / "perf-history-abandoned")
        (tmp_path / "perf-history-clone").mkdir()
        with open_scratch():
            assert (live.folder.exists(), abandoned.exists()) == (True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["perf-history-clone"]


def test_the_janitor_finishes_a_removal_that_ctrl_c_cut_short(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(janitor, "remove_folder", interrupted)
    with pytest.raises(KeyboardInterrupt), open_scratch() as scratch:
        (scratch.folder / "built/cache").mkdir(parents=True)
        (scratch.folder / "built").chmod(0o500)
    assert not scratch.folder.exists()
