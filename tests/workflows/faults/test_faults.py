"""Kills commands and fills their disk. PERF_HISTORY_ALL_FAULTS=1 runs every seed."""

import pytest

from tests.workflows.faults import killing
from tests.workflows.faults.disk import small_disk
from tests.workflows.faults.scenarios import Import, Report, Sync


@pytest.fixture(scope="module", params=[Import, Report, Sync])
def rehearsed(request, tmp_path_factory):
    """A scenario, and the steps that its command takes when nothing disturbs it."""
    folder = tmp_path_factory.mktemp("scenario")
    original = request.param(folder / "original")
    return original, finish(original.copied_to(folder / "rehearsal")).steps


def finish(scenario):
    done = killing.run(*scenario.arguments, cwd=scenario.folder)
    assert done.exit_code == 0, done.stderr
    scenario.check_finished(done.stdout)
    return done


@pytest.mark.parametrize("seed", killing.seeds(full=40, default=2))
def test_a_killed_command_loses_nothing_and_the_next_finishes_its_job(rehearsed, seed, tmp_path, record_property):
    original, steps = rehearsed
    scenario = original.copied_to(tmp_path / "scenario")

    done = killing.run(*scenario.arguments, cwd=scenario.folder, kill_at=killing.choose_moment(seed, steps))

    assert done.was_killed, done
    record_property("unfinished_writes", len(killing.leftovers(scenario.output)))
    scenario.check_meanwhile(done.stdout)
    finish(scenario)


@pytest.mark.parametrize("free_kib", [0, 4, 8, 12, 16, 24, 32, 48, 100, 1000] if killing.ALL_FAULTS else [4])
def test_a_full_disk_is_named_and_loses_nothing(rehearsed, free_kib, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        scenario = rehearsed[0].copied_to(tmp_path / "scenario", disk)

        done = disk.run(*scenario.arguments, cwd=scenario.folder, free_bytes=free_kib * 1024)

        if done.returncode or free_kib <= 4:
            assert done.returncode == 2
            assert any(cause in done.stderr for cause in ("No space left", "File too large", "size limit")), done.stderr
        assert killing.leftovers(scenario.output) == []
        scenario.check_meanwhile(done.stdout)
        done = disk.run(*scenario.arguments, cwd=scenario.folder)
        assert done.returncode == 0, done.stderr
        scenario.check_finished(done.stdout)
