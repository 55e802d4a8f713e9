"""Many processes at once end with the exact union."""

from concurrent.futures import ThreadPoolExecutor

from perf_history.store import bundles
from perf_history.store.folder import Store
from tests.support import toy
from tests.support.sharing import BRANCH, add_run, bare_repository, files_in, files_on, git
from tests.workflows.faults import killing
from tests.workflows.faults.scenarios import values

ROUNDS = 10 if killing.ALL_FAULTS else 1


def at_once(job, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(job, range(count)))


def succeed(*arguments, cwd):
    done = killing.run(*arguments, cwd=cwd)
    assert done.exit_code == 0, done.stderr
    return done


def test_eight_writers_on_one_store(tmp_path):
    """Each adds runs of its own, and imports a sheet that overlaps its neighbour's, while readers bundle the files."""
    store, each = Store(tmp_path / "store"), bundles.FEWEST_MEMBERS // 8 + 1

    def write(writer):
        for turn in range(ROUNDS):
            first = (turn * 8 + writer) * each
            for number in range(first, first + each):
                add_run(store, number)
            sheet = tmp_path / f"{writer}.csv"
            lines = [f"abc{turn},m,gate,{1000 + turn * 8 + (writer + offset) % 8}\n" for offset in (0, 1)]
            sheet.write_text("commit,machine,benchmark,time_s\n" + "".join(lines))
            succeed("import", sheet, "--store", store.folder, cwd=tmp_path)

    at_once(write, 8)

    assert values(store) == [*range(1, ROUNDS * 8 * each + 1), *range(1000, 1000 + ROUNDS * 8)]
    assert killing.leftovers(store.folder) == []


def test_four_clones_syncing_to_one_bare_repository(repository, tmp_path):
    toy.start(repository)
    remote = bare_repository(tmp_path / "remote.git")
    repository.git("push", str(remote), "main")
    clones = [tmp_path / f"clone{index}" for index in range(4)]
    stores = [Store(clone / ".perf-history/store") for clone in clones]
    (tmp_path / "same.csv").write_text("commit,machine,benchmark,time_s\nabc1,m,gate,0.5\n")
    for clone in clones:
        git(tmp_path, "clone", "--depth=1", f"file://{remote}", clone)
        succeed("import", tmp_path / "same.csv", cwd=clone)

    def work(index):
        for turn in range(ROUNDS):
            add_run(stores[index], turn * 4 + index)
            succeed("sync", "origin", cwd=clones[index])

    at_once(work, 4)
    at_once(lambda index: succeed("sync", "origin", "--fetch-only", cwd=clones[index]), 4)

    assert [files_in(store) for store in stores] == [files_on(remote)] * 4
    assert [values(store) for store in stores] == [[0.5, *range(1, ROUNDS * 4 + 1)]] * 4
    changes = git(remote, "log", "--format=", "--name-status", BRANCH).decode().split("\n")
    assert sorted(filter(None, changes)) == sorted(f"A\t{path}" for path in files_on(remote))
