"""A bare repository of our own, in the store's cache, through which files reach and leave the shared branch.

The project's repository is never written to, so it does not matter whether it is shallow, busy or read-only. Nothing is
checked out either: the branch is only ever read as a list of names and their contents.
"""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from perf_history.store.bundles import create_cache_folder
from perf_history.store.sync import remote as remotes
from perf_history.store.sync.remote import Remote
from perf_history.system.errors import UserError
from perf_history.system.git import GitError, Setting, run_git, settings_of, settings_variables

_OLDEST_GIT = (2, 31)  # takes settings from the environment
_FETCHED, _PROPOSED = "refs/fetched", "refs/proposed"
_OWN_SETTINGS = [
    ("core.hooksPath", os.devnull),
    ("maintenance.auto", "false"),
    ("gc.autoDetach", "false"),
    ("gc.auto", "500"),
]
# Unless told otherwise, git waits for ever on a connection that has stalled.
_DEFAULT_SETTINGS = [("http.lowspeedlimit", "1"), ("http.lowspeedtime", "300")]
# Set inside a server's hooks.
_OBJECT_VARIABLES = ("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH")


class TreeEntry(NamedTuple):
    mode: int  # as in `stat`
    object_id: str
    size: int

    def holds(self, content: bytes) -> bool:
        algorithm = "sha1" if len(self.object_id) == 40 else "sha256"
        header = b"blob %d\0" % len(content)
        return hashlib.new(algorithm, header + content, usedforsecurity=False).hexdigest() == self.object_id


class Mirror:
    def __init__(self, folder: Path, remote: Remote, branch: str) -> None:
        self._folder, self._remote, self._ref = folder, remote, f"refs/heads/{branch}"
        self._variables: dict[str, str | None] = {**dict.fromkeys(_OBJECT_VARIABLES), "GIT_DIR": str(folder)}
        if not self._is_usable():
            shutil.rmtree(folder, ignore_errors=True)
            self._create("sha1")
        self._variables |= settings_variables(self._missing_settings())

    def fetch(self) -> str | None:
        """The branch's newest commit, or None where there is no such branch."""
        listing = self._text("ls-remote", remotes.NAME, self._ref, "HEAD")
        tips = {ref: commit for commit, _, ref in (line.partition("\t") for line in listing.splitlines())}
        if tips:
            object_format = "sha1" if len(next(iter(tips.values()))) == 40 else "sha256"
            if object_format != self._text("rev-parse", "--show-object-format"):
                shutil.rmtree(self._folder)
                self._create(object_format)
        if self._ref not in tips:
            return None
        if tips[self._ref] != self._text("for-each-ref", "--format=%(objectname)", _FETCHED):
            self._git(
                "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", remotes.NAME, f"+{self._ref}:{_FETCHED}"
            )
        return self._text("rev-parse", _FETCHED)

    def entries(self, commit: str, *folders: str) -> dict[str, TreeEntry]:
        """What lies directly in these folders, or at the top, by path."""
        found = {}
        listing = self._git("ls-tree", "-z", "--long", "--full-tree", commit, *(f"{name}/" for name in folders))
        for line in filter(None, listing.split(b"\0")):
            details, _, path = os.fsdecode(line).partition("\t")
            mode, _, object_id, size = details.split()
            found[path] = TreeEntry(int(mode, 8), object_id, int(size) if size.isdigit() else 0)
        return found

    def contents(self, entries: Sequence[TreeEntry]) -> Iterator[bytes]:
        output = self._git("cat-file", "--batch=", stdin="".join(f"{entry.object_id}\n" for entry in entries).encode())
        start = 0
        for entry in entries:
            # Each lies between two line ends.
            content = output[start + 1 : start + 1 + entry.size]
            if not entry.holds(content):
                raise UserError(f"The cached copy of {self._remote.label} was damaged, and is dropped. Sync again.")
            yield content
            start += entry.size + 2

    def push(self, parent: str | None, files: Mapping[str, bytes], subject: str) -> str:
        """Adds a commit with these files on top of `parent`. git refuses it if the branch has moved on."""
        stream = [f"reset {_PROPOSED}\ncommit {_PROPOSED}\ncommitter ".encode(), self._committer(), b"\n"]
        stream += [b"data <<END\n%b\nEND\n" % subject.encode(), f"from {parent}\n".encode() if parent else b""]
        for path, content in files.items():
            stream += [f"M 100644 inline {path}\ndata {len(content)}\n".encode(), content, b"\n"]
        self._git("fast-import", "--quiet", "--force", "--done", stdin=b"".join([*stream, b"done\n"]))
        # For a folder, the receiving git is our child. Killed with us, it could leave the branch locked for everybody.
        self._git("push", "--quiet", remotes.NAME, f"{_PROPOSED}:{self._ref}", detached=self._remote.is_folder)
        self._git("update-ref", _FETCHED, _PROPOSED)
        return self._text("rev-parse", _FETCHED)

    def tidy(self) -> None:
        self._git("gc", "--auto", "--quiet", "--prune=now")

    def _is_usable(self) -> bool:
        """False for one that is absent, or that a copy or a cleaner of old files has left incomplete."""
        try:
            self._git("rev-list", "--quiet", "--objects", "--no-walk", "--all")
        except GitError:
            return False
        return True

    def _create(self, object_format: str) -> None:
        self._git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")

    def _missing_settings(self) -> list[Setting]:
        """Those that git does not see here anyway: a header set twice is sent twice, and servers refuse that."""
        seen = settings_of(self._remote.start, self._variables)
        unmatched, missing = Counter(seen), []
        for setting in self._remote.settings:
            unmatched[setting] -= 1
            if unmatched[setting] < 0:
                missing.append(setting)
        defaults = [(key, value) for key, value in _DEFAULT_SETTINGS if key not in dict(seen)]
        return [*defaults, *missing, *_OWN_SETTINGS]

    def _committer(self) -> bytes:
        try:
            return self._git("var", "GIT_COMMITTER_IDENT").strip()
        except GitError:
            return b"perf-history <perf-history@localhost> %d +0000" % time.time()

    def _text(self, *arguments: str) -> str:
        return self._git(*arguments).decode(errors="replace").strip()

    def _git(self, *arguments: str, stdin: bytes = b"", detached: bool = False) -> bytes:
        try:
            return run_git(self._remote.start, *arguments, stdin=stdin, variables=self._variables, detached=detached)
        except GitError as error:
            raise GitError(self._remote.redacted(str(error))) from None


@contextmanager
def opened(cache: Path, remote: Remote, branch: str) -> Iterator[Mirror]:
    """Only a sync that ends well keeps the mirror: git's locks and children can outlive one that is killed."""
    _require_recent_git()
    home = create_cache_folder(cache.absolute()) / "sync"
    home.mkdir(exist_ok=True)
    idle, busy = home / "idle.git", home / f"busy-{uuid.uuid4().hex[:8]}.git"
    with FileLock(home / "lock"):
        for abandoned in home.glob("busy-*.git"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            with suppress(FileNotFoundError):
                idle.rename(busy)
            mirror = Mirror(busy, remote, branch)
            yield mirror
            with suppress(GitError):
                mirror.tidy()
                busy.rename(idle)
        finally:
            shutil.rmtree(busy, ignore_errors=True)


def _require_recent_git() -> None:
    version = tuple(map(int, re.findall(rb"\d+", run_git(Path(os.sep), "version"))[:2]))
    if version < _OLDEST_GIT:
        needed, found = (".".join(map(str, parts)) for parts in (_OLDEST_GIT, version))
        raise UserError(f"sync needs git {needed} or newer, and this is {found}.")
