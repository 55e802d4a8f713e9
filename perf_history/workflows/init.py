"""`init`: gives another project a configuration, an example suite and workflows. It overwrites nothing."""

import importlib.util
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from perf_history.project.workspace import config_below
from perf_history.settings import CONFIG_NAMES, Settings, nearest_config, parse_settings, read_settings
from perf_history.starter import origins
from perf_history.starter.benchmark_tests import pytest_arguments
from perf_history.starter.rendering import render
from perf_history.starter.workflows import OTHER_PROJECT, script_files, workflow_files
from perf_history.system import atomic
from perf_history.system.errors import UserError
from perf_history.system.git import GitError, Repository
from perf_history.system.text import storable

_INSTALLER = f"{OTHER_PROJECT.scripts}/project.sh"
_SUITE_START = ("__init__.py", "example_kernels.py")
_IGNORED = {".perf-history/.gitignore": "*\n!/.gitignore\n"}


@dataclass
class InitResult:
    config: str
    created: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # they were there already
    notes: list[str] = field(default_factory=list)


def start_project(config: Path | None, source: str | None, *, workflows: bool = True) -> InitResult:
    """`config` names the configuration to use or to create. `source` is where the workflows get perf-history."""
    source = origins.own_source() if source is None else origins.checked_source(source)
    repository = _repository_around(config.resolve().parent if config else Path.cwd())
    path = config.resolve() if config else _existing_config(repository) or Path.cwd() / CONFIG_NAMES[0]
    is_new = not os.path.lexists(path)
    files = {path: _new_config(path.parent, repository) if is_new else ""}
    settings = parse_settings(storable(files[path]), path) if is_new else read_settings(path)
    files |= _suite_files(settings)
    if workflows:
        files |= _workflow_files(settings, repository, source)

    for target in files:
        if obstacle := next((one for one in target.parents if os.path.lexists(one) and not one.is_dir()), None):
            raise UserError(f"{obstacle} is no folder, so {target.name} cannot go there. Nothing was written.")
    result = InitResult(os.path.relpath(path))
    for target, text in files.items():
        (result.created if atomic.create(target, os.fsencode(text)) else result.kept).append(os.path.relpath(target))
    if not source and os.path.relpath(repository.root / _INSTALLER) in result.created:
        result.notes.append(
            "The workflows need to know where to get perf-history, which is not on PyPI. Set the repository variable "
            "PERF_HISTORY_SOURCE to its URL, as in git+https://HOST/PATH@COMMIT."
        )
    if is_new and settings.collector:
        result.notes.append(
            "Found benchmarks among the pytest tests. The setting `pytest` holds the arguments for them."
        )
    if any(path.name == _SUITE_START[1] for path in files) and not importlib.util.find_spec("torch"):
        result.notes.append("The example suite is skipped until PyTorch is installed beside perf-history.")
    return result


def _repository_around(folder: Path) -> Repository:
    try:
        return Repository.containing(next(one for one in (folder, *folder.parents) if one.is_dir()))
    except GitError as error:
        raise UserError(f"{error} perf-history measures commits: run `git init` first.") from None


def _existing_config(repository: Repository) -> Path | None:
    """One above the repository is another project's."""
    nearest = nearest_config(Path.cwd())
    return nearest if nearest and nearest.is_relative_to(repository.root) else config_below(Path.cwd())


def _new_config(folder: Path, repository: Repository) -> str:
    subdir = folder.relative_to(repository.root)
    # Libraries with a C++ core keep their package there.
    has_python_folder = any(folder.glob("python/*/__init__.py")) and not (folder / "python/__init__.py").exists()
    return render(
        "asv.conf.json.jinja",
        project=folder.name,
        repo=os.path.relpath(repository.root, folder),
        subdir=subdir.as_posix() if subdir.parts else None,
        branch=_main_branch(repository),
        commit_url=origins.commit_url(repository),
        source_roots=["python"] if has_python_folder else None,
        pytest=pytest_arguments(folder),
    )


def _main_branch(repository: Repository) -> str:
    """`init` is often run on a branch made for the purpose."""
    with suppress(GitError):
        return repository.text("symbolic-ref", "refs/remotes/origin/HEAD").strip().removeprefix("refs/remotes/origin/")
    usual = (name for name in ("main", "master") if repository.find(name) or repository.find(f"origin/{name}"))
    return next(usual, None) or repository.text("branch", "--show-current").strip() or "main"


def _suite_files(settings: Settings) -> dict[Path, str]:
    suite, ignored = settings.benchmark_dir, {settings.folder / name: text for name, text in _IGNORED.items()}
    if settings.collector or any(path.name not in _SUITE_START for path in suite.rglob("*.py")):
        return ignored
    return {
        suite / "__init__.py": "",
        suite / "example_kernels.py": render("example_kernels.py.jinja"),
        # To the gate, a file that git does not ignore is an uncommitted change.
        **({} if suite.exists() else {suite / ".gitignore": "__pycache__/\n"}),
        **ignored,
    }


def _workflow_files(settings: Settings, repository: Repository, source: str | None) -> dict[Path, str]:
    branch = _main_branch(repository) if settings.branch in (None, "HEAD") else str(settings.branch)
    config = settings.path.relative_to(repository.root).as_posix()
    texts = workflow_files(OTHER_PROJECT, branch.removeprefix("origin/")) | script_files(config, source or "")
    # The scripts work in the repository's root, wherever the configuration lies.
    return {repository.root / name: text for name, text in (texts | _IGNORED).items()}
