"""Commands to disturb. Each scenario sets one up in a folder, and knows what must hold meanwhile and at the end.

`check_meanwhile` takes what the command has printed, and returns the stored values.
"""

import copy
import json
import re
import shutil
import tempfile
from pathlib import Path

from perf_history import Project
from perf_history.project.workspace import Workspace
from perf_history.store import bundles
from perf_history.store.folder import Store
from perf_history.store.verify import verify
from perf_history.workflows.sync import sync_store
from tests.support.results import BENCHMARK, ResultsFolder, project_in, stored_row
from tests.support.sharing import add_run, bare_repository, files_in, files_on, git
from tests.workflows.faults.killing import leftovers


def values(store):
    """Of a store that is whole in every file."""
    assert verify(store).problems == []
    # From a copy: reading clears leftovers and fills the cache, which is the next command's job.
    with tempfile.TemporaryDirectory() as scratch:
        return sorted(
            Store(shutil.copytree(store.folder, Path(scratch, "store"), ignore=shutil.ignore_patterns("sync"))).read(
                ["value"]
            )["value"]
        )


def write_asv_results(folder, commits):
    results = ResultsFolder(folder)
    results.list_benchmark(hidden=[2048])
    for number in commits:
        results.write(number, {BENCHMARK: [[number + 1.0], [["2048"]], "v1", 1000]})
    return [number + 1.0 for number in commits]


class Scenario:
    def __init__(self, folder):
        self.folder, self._disk = folder, None
        folder.mkdir()
        self._command = self.prepare()

    @property
    def arguments(self):
        """The command runs in `folder`."""
        output = self._disk.path if self._disk else "output"
        return [word.format(output=output) for word in [*self._command, "--store", "{output}/store"]]

    @property
    def output(self):
        """Where the command writes, as the test reaches it."""
        return self._disk.view if self._disk else self.folder / "output"

    @property
    def store(self):
        return Store(self.output / "store")

    def copied_to(self, folder, disk=None):
        """Far quicker than preparing another."""
        twin = copy.copy(self)
        twin.folder, twin._disk = shutil.copytree(self.folder, folder), disk
        if disk:
            shutil.copytree(self.output, disk.view, dirs_exist_ok=True)
        return twin

    def check_finished(self, said):
        assert leftovers(self.output) == []
        assert self.check_meanwhile(said) == self.expected


class Import(Scenario):
    def prepare(self):
        self.before = [1000.0 + number for number in range(bundles.FEWEST_MEMBERS)]
        for number, value in enumerate(self.before):
            self.store.add([stored_row(100 + number, value=value)])
        trees = [
            write_asv_results(self.folder / "input" / name, range(at, at + 5)) for name, at in [("a", 0), ("b", 3)]
        ]
        (self.folder / "input/c.csv").write_text("commit,machine,benchmark,time_s\n" + "abc1,m,gate,0.5\n" * 2)
        self.expected = sorted([*self.before, *{*trees[0], *trees[1]}, 0.5, 0.5])
        return ["import", "input"]

    def check_meanwhile(self, said):
        stored = values(self.store)
        assert set(self.before) <= set(stored) <= set(self.expected)
        assert stored == [value for value in self.expected if value in stored]
        assert "Imported" not in said or stored == self.expected
        return stored


class Report(Scenario):
    """Replaces an earlier site, after taking in asv's results and bundling the store."""

    def prepare(self):
        config = self.folder / "asv.conf.json"
        config.write_text(json.dumps({"version": 1, "project": "demo"}))
        self.before = [1e-3 + number * 1e-9 + (number > 40) * 1e-3 for number in range(bundles.FEWEST_MEMBERS)]
        for number, value in enumerate(self.before):
            self.store.add([stored_row(number, value=value)])
        Project(config, self.store.folder).report(self.output / "site")
        shutil.rmtree(self.store.cache)
        self.old_page = (self.output / "site/index.html").read_text()
        self.expected = sorted([*self.before, *write_asv_results(self.folder / "results", [70])])
        return ["report", "--config", "asv.conf.json", "--out", "{output}/site"]

    def check_meanwhile(self, said):
        stored = values(self.store)
        assert stored in (self.before, self.expected)
        site = self.output / "site"
        page = (site / "index.html").read_text()
        assert page.rstrip().endswith("</html>")
        links = set(re.findall(r'(?:src|href)="(site-[0-9a-f]+/[^"#]*)', page))
        assert links
        assert [link for link in links if not (site / link).stat().st_size] == []
        assert "index.html" not in said or page != self.old_page
        return stored

    def check_finished(self, said):
        super().check_finished(said)
        assert "index.html" in said
        assert len(list(self.output.glob("site/site-*"))) == 1


class Sync(Scenario):
    """Has files to fetch and to push, and a mirror from an earlier sync."""

    def prepare(self):
        remote, other = bare_repository(self.folder / "remote.git"), project_in(self.folder / "other")
        for store, numbers in [(self.store, [0]), (other.store, [1, 2, 3])]:
            for number in numbers:
                add_run(store, number)
            sync_store(Workspace(other.settings, store, False), str(remote), "perf-history-data")
        for number in (4, 5):
            add_run(self.store, number)
        self.ours, self.theirs = files_in(self.store), files_on(remote)
        self.expected = [number + 1.0 for number in range(6)]
        return ["sync", "remote.git"]

    def check_meanwhile(self, said):
        union, ours, theirs = self.ours | self.theirs, files_in(self.store), files_on(self.folder / "remote.git")
        assert self.ours.items() <= ours.items() <= union.items()
        assert theirs in (self.theirs, union)
        assert verify(self.store).notes == []
        assert not said or ours == theirs == union
        return values(self.store)

    def check_finished(self, said):
        super().check_finished(said)
        assert "Fetched" in said
        assert list(self.store.cache.glob("sync/busy-*")) == []
        git(self.folder / "remote.git", "fsck", "--strict")
