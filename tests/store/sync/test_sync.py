import json
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from perf_history.store.folder import Store
from perf_history.store.schema import FORMAT_VERSION_KEY
from perf_history.store.sync import sharing
from perf_history.store.sync.mirror import Mirror
from perf_history.system.errors import UserError
from perf_history.workflows.sync import sync_store
from tests.support import toy
from tests.support.git_server import authorization, serving
from tests.support.repository import run_module
from tests.support.results import BENCHMARK, ResultsFolder, project_in
from tests.support.sharing import BRANCH, add_run, bare_repository, files_in, files_on, git

PASSWORD = "s3cr3t-t0ken"


@pytest.fixture(autouse=True)
def no_git_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.fixture
def remote(tmp_path):
    return bare_repository(tmp_path / "remote.git")


@pytest.fixture
def one(tmp_path):
    project = project_in(tmp_path / "one")
    add_run(project.store, 0)
    return project


@pytest.fixture
def two(tmp_path):
    return project_in(tmp_path / "two")


def sync(project, remote, branch=BRANCH, **options):
    return sync_store(project, str(remote), branch, **options)


def moved(result):
    assert result.problems == []
    return result.fetched, result.pushed


def put_on_branch(remote, tree):
    """Commits {name: bytes | (mode, bytes) | folder} with plumbing, which takes names that `git add` would not."""

    def entry(name, content):
        if isinstance(content, dict):
            return b"040000 tree %s\t%s\0" % (written(content), name.encode())
        mode, data = content if isinstance(content, tuple) else (b"100644", content)
        blob = git(remote, "hash-object", "-w", "--stdin", stdin=data).strip()
        return b"%s blob %s\t%s\0" % (mode, blob, name.encode())

    def written(folder):
        return git(remote, "mktree", "-z", stdin=b"".join(entry(*item) for item in folder.items())).strip()

    git(
        remote, "update-ref", f"refs/heads/{BRANCH}", git(remote, "commit-tree", "-m", "By hand", written(tree)).strip()
    )


def only_run(store):
    (path,) = store.runs.glob("*.parquet")
    return path


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_each_side_gets_what_it_lacks_and_nothing_else(one, two, tmp_path, object_format):
    remote = bare_repository(tmp_path / "remote.git", f"--object-format={object_format}")
    put_on_branch(remote, {"README.md": b"Results"})
    (one.store.runs / ".0123.tmp").write_text("unfinished")
    (one.store.folder / "notes.txt").write_text("private")
    (tmp_path / ".gitconfig").write_text("[core]\nautocrlf = input\n[commit]\ngpgSign = true\n")
    add_run(two.store, 1)

    assert [moved(sync(project, remote)) for project in (one, two, one, one)] == [(0, 2), (2, 2), (2, 0), (0, 0)]

    assert files_in(one.store) == files_in(two.store)
    assert files_on(remote) == {"README.md": b"Results", **files_in(one.store)}
    assert git(remote, "rev-list", "--count", BRANCH) == b"3\n"


def test_a_deletion_on_either_side_is_undone_not_copied(one, remote):
    sync(one, remote)
    before = files_in(one.store)
    only_run(one.store).unlink()
    assert moved(sync(one, remote)) == (1, 0)
    put_on_branch(remote, {})
    assert moved(sync(one, remote)) == (0, 2)
    git(remote, "branch", "-D", BRANCH)
    assert moved(sync(one, remote)) == (0, 2)
    assert files_in(one.store) == files_on(remote) == before


def test_fetch_only_pushes_nothing(one, two, remote):
    assert "no branch" in sync(two, remote, fetch_only=True).notes[0]
    sync(one, remote)
    add_run(two.store, 1)
    assert moved(sync(two, remote, fetch_only=True)) == (2, 0)
    assert files_on(remote) == files_in(one.store)


def test_a_lost_race_is_run_again_in_small_batches(one, two, remote, monkeypatch):
    push, rivals = Mirror.push, [2, 1]

    def overtaken(self, *arguments):
        if rivals:
            add_run(two.store, rivals.pop())
            with monkeypatch.context() as undisturbed:
                undisturbed.setattr(Mirror, "push", push)
                sync(two, remote)
        return push(self, *arguments)

    monkeypatch.setattr(Mirror, "push", overtaken)
    monkeypatch.setattr(sharing, "_BATCH_BYTES", 100)
    assert moved(sync(one, remote)) == (4, 2)
    assert files_on(remote) == files_in(one.store)


def test_a_refused_push_is_tried_once_and_quoted(one, remote):
    hook = remote / "hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho tried >>attempts; echo protected branch; exit 1\n")
    hook.chmod(0o755)
    with pytest.raises(UserError, match="protected branch"):
        sync(one, remote)
    assert (remote / "attempts").read_text() == "tried\n"


def test_wiped_runners_do_not_each_push_the_asv_results_that_git_holds(two, remote):
    ResultsFolder(two.settings.results_dir).write(0, {BENCHMARK: [[1.0], []]})
    assert moved(sync(two, remote)) == (0, 1)
    shutil.rmtree(two.store.folder)
    assert moved(sync(two, remote)) == (1, 0)


def test_a_damaged_mirror_is_dropped(one, remote):
    sync(one, remote)
    for path in one.store.cache.glob("sync/idle.git/objects/*/*"):
        path.unlink()
    add_run(one.store, 1)
    assert moved(sync(one, remote)) == (0, 2)


class TestBadFiles:
    def test_a_damaged_one_is_not_pushed(self, one, remote):
        bad = [only_run(one.store), next(one.store.sources.iterdir())]
        for path in bad:
            path.write_bytes(path.read_bytes()[:-1])
        add_run(one.store, 1)
        result = sync(one, remote)
        assert sorted(problem.partition(" was not pushed: damaged")[0] for problem in result.problems) == [
            *map(str, bad)
        ]
        assert len(files_on(remote)) == result.pushed == 2

    def test_one_damaged_after_it_was_shared_is_left_and_can_be_fetched_again(self, one, remote):
        sync(one, remote)
        whole, path = files_in(one.store), only_run(one.store)
        path.write_bytes(b"cut")
        assert "Delete it and sync again" in sync(one, remote).problems[0]
        assert (path.read_bytes(), files_on(remote)) == (b"cut", whole)
        path.unlink()
        assert (moved(sync(one, remote)), files_in(one.store)) == ((1, 0), whole)

    def test_damaged_newer_and_huge_ones_are_not_fetched(self, one, two, remote, tmp_path, monkeypatch):
        pq.write_table(pa.table({"x": [1]}, metadata={FORMAT_VERSION_KEY: "99"}), tmp_path / "newer")
        good = only_run(one.store).read_bytes()
        runs = {"a": good[:-1], "b": (tmp_path / "newer").read_bytes(), "c": good + b"x", "d": good}
        put_on_branch(remote, {"runs": {f"{name}.parquet": content for name, content in runs.items()}})
        monkeypatch.setattr(sharing, "MAX_FILE_BYTES", len(good))

        problems = sorted(sync(two, remote).problems)

        assert [word in problem for word, problem in zip(["git rm", "Upgrade", "limit"], problems, strict=True)] == [
            True
        ] * 3
        assert files_in(two.store) == {"runs/d.parquet": good}

    def test_no_path_on_the_branch_leads_anywhere(self, one, two, remote, tmp_path):
        good = only_run(one.store).read_bytes()
        runs = {"..": {"up.parquet": good}, "deep": {"x.parquet": good}, "link.parquet": (b"120000", b"../../secret")}
        runs |= dict.fromkeys(["a\nb.parquet", "..\\x.parquet", "x" * 300 + ".parquet", "run.sh", "ok.parquet"], good)
        put_on_branch(remote, {"runs": runs, ".cache": {"x.bundle": good}, "..": {"up.parquet": good}})

        result = sync(two, remote)

        assert (moved(result), len(result.notes)) == ((1, 0), 7)
        written = [path for path in two.settings.folder.rglob("*") if path.is_file() and path.read_bytes() == good]
        assert written == [two.store.runs / "ok.parquet"]

    def test_a_link_in_the_store_publishes_nothing(self, one, remote, tmp_path):
        (tmp_path / "private").write_text("private")
        (one.store.sources / "link.txt").symlink_to(tmp_path / "private")
        assert "link.txt: not pushed" in sync(one, remote).problems[0]
        assert b"private" not in files_on(remote).values()

    @pytest.mark.parametrize("tree", [{"setup.py": b"", "sources": {"list.txt": b""}}, {"runs": (b"120000", b"..")}])
    def test_a_branch_that_holds_something_else_is_left_alone(self, one, remote, tree):
        put_on_branch(remote, tree)
        with pytest.raises(UserError, match="other things than a store"):
            sync(one, remote)
        assert git(remote, "rev-list", "--count", BRANCH) == b"1\n"


@pytest.mark.parametrize(
    ("name", "branch", "message"),
    [("orign", BRANCH, "Did you mean 'origin'"), ("", BRANCH, "no git remote"), ("origin", "a..b", "not a name")],
)
def test_a_slip_is_named(repository, remote, name, branch, message):
    repository.git("remote", "add", "origin", str(remote))
    with pytest.raises(UserError, match=message):
        sync(project_in(repository.root), name, branch)


def test_a_shallow_checkout_syncs_from_a_git_hook_and_stays_as_it_was(repository, remote, tmp_path):
    toy.start(repository)
    repository.commit("Second")
    repository.git("push", str(remote), "main")
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--depth=1", f"file://{remote}", clone)
    git(clone, "remote", "set-url", "origin", "../remote.git")
    (clone / "staged.txt").write_text("staged")
    git(clone, "add", "staged.txt")
    store = Store(clone / ".perf-history/store")
    add_run(store, 0)

    def snapshot():
        return {
            path: path.read_bytes() for path in clone.rglob("*") if path.is_file() and store.cache not in path.parents
        }

    before, hook = snapshot(), {"GIT_DIR": str(clone / ".git"), "GIT_INDEX_FILE": str(clone / ".git/index")}
    done = run_module("perf_history", "sync", "origin", "--json", cwd=clone / "toy", env=hook)

    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["commit"] == git(remote, "rev-parse", BRANCH).decode().strip()
    assert (snapshot(), files_on(remote)) == (before, files_in(store))


class TestCredentials:
    @pytest.fixture
    def host(self, remote):
        with serving(remote.parent, "robot", PASSWORD) as host:
            yield host

    @pytest.mark.parametrize("scope", ["--local", "--global", "--file=.git/login"])
    def test_the_header_that_a_ci_checkout_leaves_is_sent_once(self, repository, remote, host, one, scope):
        repository.git("remote", "add", "origin", f"http://{host}/remote.git")
        repository.git("config", f"includeIf.gitdir:{repository.root}/.git.path", "login")
        header = f"AUTHORIZATION: {authorization('robot', PASSWORD)}"
        repository.git("config", scope, f"http.http://{host}/.extraheader", header)
        project = replace(project_in(repository.root), store=one.store)
        assert moved(sync(project, "origin")) == (0, 2)

        repository.git("config", scope, f"http.http://{host}/.extraheader", header.replace("basic ", "basic AAAA"))
        with pytest.raises(UserError, match="403") as refusal:
            sync(project, "origin")
        assert header.split()[-1] not in str(refusal.value)
        assert PASSWORD not in str(refusal.value)

    def test_a_credential_helper_finds_its_file_in_the_clone(self, repository, host, one):
        repository.write({".git/logins": f"http://robot:{PASSWORD}@{host}\n"})
        repository.git("config", "credential.helper", "store --file=.git/logins")
        project = replace(project_in(repository.root), store=one.store)
        assert moved(sync(project, f"http://{host}/remote.git")) == (0, 2)

    def test_a_password_in_the_url_is_neither_shown_nor_kept(self, host, one):
        result = sync(one, f"http://robot:{PASSWORD}@{host}/remote.git")
        assert (moved(result), result.remote) == ((0, 2), f"http://***@{host}/remote.git")
        assert not any(PASSWORD.encode() in path.read_bytes() for path in one.store.folder.rglob("*") if path.is_file())

    @pytest.mark.parametrize("login", ["robot:wr0ng-w0rd", "wr0ng-w0rd:x", "robot:wr0ng%2Dw0rd"])
    def test_a_refusal_shows_no_password(self, host, one, monkeypatch, login):
        monkeypatch.setenv("GIT_TRACE", "1")
        with pytest.raises(UserError, match="Refused") as refusal:
            sync(one, f"http://{login}@{host}/remote.git")
        assert "wr0ng" not in str(refusal.value)
        assert authorization(*login.replace("%2D", "-").split(":")).split()[1] not in str(refusal.value)
