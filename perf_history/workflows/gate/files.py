"""The files of a commit, with those of its submodules."""

from collections.abc import Collection, Iterator
from pathlib import Path

from perf_history.system.commits import Commit
from perf_history.system.git import GitError, Repository

_SUBMODULE_MODE = "160000"


def content_at(repository: Repository, commit: Commit, path: Path) -> bytes | None:
    holder = _holder(repository, commit, path)
    return holder[0].file_at(holder[1], path) if holder else None


def may_exist_at(repository: Repository, commit: Commit, path: Path) -> bool:
    """True also inside a submodule whose commit this clone lacks: a checkout fetches that."""
    if not path.is_relative_to(repository.root):
        return False
    if holder := _holder(repository, commit, path):
        repository, commit = holder
        name = "" if path == repository.root else path.relative_to(repository.root).as_posix()
        try:
            repository.text("cat-file", "-e", f"{commit.hash}:{name}")
        except GitError:
            return False
    return True


def edited_files(repository: Repository, base: Commit, head: Commit | None, paths: Collection[Path]) -> Iterator[Path]:
    """Those at or below `paths`. None is the working tree. A submodule that cannot be read counts as one file."""

    def matters(path: Path) -> bool:
        return "__pycache__" not in path.parts and any(path.is_relative_to(one) or path in one.parents for one in paths)

    ends = [base.hash, *([head.hash] if head else [])]
    options = ["-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none"]
    words = repository.text("diff", *options, *ends, "--").split("\0")
    for details, name in zip(words[::2], words[1::2], strict=False):
        if not matters(path := repository.root / name):
            continue
        old_mode, new_mode, old_hash, new_hash, _ = details.removeprefix(":").split()
        old = _pinned(path, old_hash) if old_mode == new_mode == _SUBMODULE_MODE else None
        new = _pinned(path, new_hash) if old and head else None
        yield from edited_files(Repository(path), old, new, paths) if old and (new or not head) else [path]
    untracked = [] if head else repository.paths("ls-files", "--others", "--exclude-standard")
    yield from filter(matters, (repository.root / name for name in untracked))


def _holder(repository: Repository, commit: Commit, path: Path) -> tuple[Repository, Commit] | None:
    """The repository or submodule that `path` lies in, and its commit. None if this clone lacks that commit."""
    for name, full_hash in repository.submodules(commit.hash).items():
        if path.is_relative_to(folder := repository.root / name):
            pinned = _pinned(folder, full_hash)
            return _holder(Repository(folder), pinned, path) if pinned else None
    return repository, commit


def _pinned(submodule: Path, full_hash: str) -> Commit | None:
    return Repository(submodule).find(full_hash) if (submodule / ".git").exists() else None
