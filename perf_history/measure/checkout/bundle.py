"""Packs what another host needs to measure some commits, so that it needs no shared disk and no clone."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from perf_history.model.collectors import CommandCollector
from perf_history.settings import Settings
from perf_history.system.git import Repository, run_git

# A CI clone's URL may hold a token, which must not travel.
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


@dataclass(frozen=True)
class _PackedRepository:
    folder: Path
    object_format: str
    pack: bytes
    tags: str  # as commands for `git update-ref --stdin`
    shallow: bytes
    origin: str

    def unpack(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        run_git(folder, "init", "--quiet", f"--object-format={self.object_format}")
        pack = folder / ".git/objects/pack/pack-shipped.pack"
        pack.write_bytes(self.pack)
        run_git(folder, "index-pack", str(pack))
        if self.shallow:
            (folder / ".git/shallow").write_bytes(self.shallow)
        run_git(folder, "update-ref", "--stdin", stdin=self.tags)
        if self.origin:
            run_git(folder, "config", "remote.origin.url", self.origin)


@dataclass(frozen=True)
class SourceBundle:
    """Its paths are the sender's."""

    settings: Settings
    repositories: list[_PackedRepository]  # the project's, then its submodules'
    files: dict[Path, tuple[bytes, int]]  # of the working tree: content and mode
    links: dict[Path, Path]

    def unpack(self, folder: Path) -> tuple[Settings, Repository]:
        settings, root = self.settings, self.repositories[0].folder
        top = os.path.commonpath([root, settings.folder, settings.benchmark_dir])

        def here(path: Path) -> Path:
            return folder / path.relative_to(top)

        for packed in self.repositories:
            packed.unpack(here(packed.folder))
        for path in (*self.files, *self.links):
            here(path).parent.mkdir(parents=True, exist_ok=True)
        for path, (content, mode) in self.files.items():
            here(path).write_bytes(content)
            here(path).chmod(mode)
        for path, target in self.links.items():
            here(path).symlink_to(target)
        moved = replace(settings, path=here(settings.path), benchmark_dir=here(settings.benchmark_dir))
        return moved, Repository(here(root))


def pack(settings: Settings, repository: Repository, commits: Collection[str]) -> SourceBundle:
    """The commits, the working tree's tracked files, and the suite, tracked or not."""
    tracked = [repository.root / name for name in repository.paths("ls-files", "--recurse-submodules")]
    if isinstance(settings.collector, CommandCollector):
        suite = []  # each commit brings its own program
    elif settings.collector:
        untracked = repository.paths("ls-files", "--others", "--exclude-standard")
        suite = list(filter(settings.in_suite, (repository.root / name for name in untracked)))
    else:
        suite = [path for path in settings.benchmark_dir.rglob("*") if "__pycache__" not in path.parts]
    results = (settings.store, settings.results_dir)
    paths = {path for path in (*tracked, *suite, settings.path) if not any(map(path.is_relative_to, results))}
    # A link to a file travels as that file, since what it points to may stay behind.
    files = {path: (path.read_bytes(), path.stat().st_mode) for path in paths if path.is_file()}
    links = {path: path.readlink() for path in paths if path.is_symlink() and path not in files}
    return SourceBundle(settings, list(_pack_repositories(repository, commits)), files, links)


def _pack_repositories(repository: Repository, commits: Collection[str]) -> Iterator[_PackedRepository]:
    names = "".join(f"{commit}\n" for commit in commits)
    # These commits' files, but of their ancestors only the commits: enough for a build's `git describe`.
    objects = repository.text("rev-list", "--objects", "--no-walk", "--stdin", stdin=names)
    objects += repository.text("rev-list", "--objects", "--filter=tree:0", "--tags", "--stdin", stdin=names)
    shallow = repository.root / repository.text("rev-parse", "--git-path", "shallow").strip()
    origin = repository.text("config", "--default", "", "remote.origin.url").strip()
    yield _PackedRepository(
        repository.root,
        repository.text("rev-parse", "--show-object-format").strip(),
        run_git(repository.root, "pack-objects", "--quiet", "--stdout", stdin=objects),
        repository.tag_commands(),
        shallow.read_bytes() if shallow.exists() else b"",
        _CREDENTIALS.sub("", origin) if origin.startswith("http") else origin,
    )
    pins = [repository.submodules(commit) for commit in commits]
    for name in set().union(*pins):
        local, pinned = Repository(repository.root / name), {one[name] for one in pins if name in one}
        if (local.root / ".git").exists() and (present := local.known(pinned)):
            yield from _pack_repositories(local, present)
