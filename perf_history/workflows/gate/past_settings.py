"""Finds the settings that a commit had, wherever its configuration lay."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import json5

from perf_history.model.limits import DEFAULT_THRESHOLD, LimitRules, Override
from perf_history.model.units import SECONDS
from perf_history.project.workspace import Workspace
from perf_history.settings import CONFIG_NAMES, MAX_CONFIG_BYTES, Settings, parse_settings, settings_from_mapping
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.system.git import GitError, Repository
from perf_history.system.text import limited_text
from perf_history.workflows.gate.files import content_at, may_exist_at

_CONFIG_KEY = "(repo|benchmark_dir|perf_history)[\"']? *:"
_SUITE_KEY = re.compile(r"""^(?:(?!//).)*?\bbenchmark_dir["']?\s*:\s*["']([^"'\n\0]+)""", re.MULTILINE)


def settings_at(project: Workspace, repository: Repository, commit: Commit) -> Settings | None:
    """None if the commit has nothing to configure. Raises UserError if its settings cannot be read."""
    current = project.settings
    if not current.path.is_relative_to(repository.root):
        return current
    if path := _config_at(project, repository, commit):
        return _read(repository, commit, path)
    if current.collector is None and has_suite(repository, commit, current):
        raise UserError("It has the suite, but no configuration.")
    return None


def has_suite(repository: Repository, commit: Commit, settings: Settings) -> bool:
    """False also for a suite that is kept in another repository."""
    return may_exist_at(repository, commit, settings.benchmark_dir / ("" if settings.collector else "__init__.py"))


def salvaged_settings(project: Workspace, repository: Repository, commit: Commit) -> Settings:
    """The current settings, with as much of the suite's place and the matrix as an unreadable configuration gives."""
    settings = _no_looser_than_defaults(project.settings)
    if (path := _config_at(project, repository, commit)) is None:
        return settings
    text = _text(repository, commit, path)
    own = replace(settings, benchmark_dir=_suite_named_in(text, path))
    settings = own if own.collector is None and has_suite(repository, commit, own) else settings
    with suppress(UserError, ValueError, AttributeError, RecursionError):
        matrix = json5.loads(text).get("matrix") or {}
        return replace(settings, env_matrix=settings_from_mapping({"matrix": matrix}, path).env_matrix)
    return settings


def _no_looser_than_defaults(settings: Settings) -> Settings:
    given = settings.limits
    limits = LimitRules(
        threshold=min(given.threshold, DEFAULT_THRESHOLD),
        overrides=tuple(
            Override(one.selection, min(one.threshold, DEFAULT_THRESHOLD)) for one in given.overrides if one.threshold
        ),
        higher_is_better_units=tuple(
            unit for unit in given.higher_is_better_units if unit.lower() not in (SECONDS, "bytes")
        ),
    )
    return replace(settings, limits=limits, gate_budget_s=None)


def _read(repository: Repository, commit: Commit, path: Path) -> Settings:
    label = f"{path.name} at {commit.short}"
    if (content := content_at(repository, commit, path)) is None:
        raise UserError(f"{label} is not in this clone.")
    return parse_settings(limited_text(content, MAX_CONFIG_BYTES, label), path, label)


def _text(repository: Repository, commit: Commit, path: Path) -> str:
    return (content_at(repository, commit, path) or b"")[:MAX_CONFIG_BYTES].decode(errors="replace").replace("\0", "")


def _suite_named_in(text: str, path: Path) -> Path:
    """Also where the text is not JSON."""
    named = _SUITE_KEY.search(text)
    return settings_from_mapping({"benchmark_dir": named[1]} if named else {}, path).benchmark_dir


def _config_at(project: Workspace, repository: Repository, commit: Commit) -> Path | None:
    current = project.settings.path
    return current if may_exist_at(repository, commit, current) else _earlier_config(project, repository, commit)


def _earlier_config(project: Workspace, repository: Repository, commit: Commit) -> Path | None:
    """It may have been renamed, moved or copied since, or be hidden by a new one."""
    current, root = project.settings, repository.root
    tracked = (root / name for name in repository.paths("ls-tree", "-r", "--name-only", commit.hash))
    named = {path for path in tracked if path.name in (*CONFIG_NAMES, current.path.name)}
    suites = {}
    for path in named | _files_with_config_keys(repository, commit):
        if ".json" in path.name or not path.exists():
            try:
                suites[path] = _read(repository, commit, path).benchmark_dir
            except UserError:
                # Any file may hold such a key. A damaged configuration also leads to a suite.
                folder = _suite_named_in(_text(repository, commit, path), path)
                if ".json" in path.name and has_suite(repository, commit, replace(current, benchmark_dir=folder)):
                    suites[path] = folder

    def fits(path: Path) -> bool:
        # One for another suite that is still there counts only if the current one may hide it.
        may_be_hidden = path in named and (path.parent == current.folder or "--config" not in project.flags)
        return suites.get(path) == current.benchmark_dir or not path.exists() or may_be_hidden

    def rank(path: Path) -> tuple[bool, bool, bool, int, Path]:
        distance = len(Path(os.path.relpath(path, current.folder)).parts)
        return suites.get(path) != current.benchmark_dir, path.exists(), path not in named, distance, path

    return min(filter(fits, {*named, *suites}), key=rank, default=None)


def _files_with_config_keys(repository: Repository, commit: Commit) -> set[Path]:
    """Unlike git's search for renames, this finds a configuration however much of it was rewritten."""
    try:
        found = repository.text("grep", "-z", "-l", "-I", "-E", "--no-color", _CONFIG_KEY, commit.hash, "--")
    except GitError:  # as when nothing matches
        return set()
    return {repository.root / name.partition(":")[2] for name in found.split("\0") if name}
