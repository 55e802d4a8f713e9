"""A change as the gate sees it: its two ends, the settings of each, and what it edits about how it is measured."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from perf_history.measure.suites.catalog import Catalog
from perf_history.project import triage_file
from perf_history.project.workspace import Workspace
from perf_history.settings import CONFIG_NAMES, MAX_CONFIG_BYTES, Settings, parse_settings
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError
from perf_history.system.git import Repository
from perf_history.system.text import limited_text

# The base's apply to both sides, so that a change cannot loosen the gate that judges it.
_RULES = {"limits": "limits", "fail_on": "limits", "gate_budget_s": "limits", "env_matrix": "matrix"}
# Each side has its own. They go by the names that they have in the configuration.
BUILD_SETTINGS = ("build_command", "install_command", "install_timeout", "source_roots", "repo_subdir")
_OTHER_SETTINGS = {
    "benchmark_dir": "benchmark_dir",
    "benchmark_timeout": "default_benchmark_timeout",
    "always_spawn": "launch_method",
    "repo": "repo",
}
_NAMED_FILES = 5


class GatedChange:
    def __init__(self, project: Workspace, repository: Repository, base_name: str, head_name: str | None) -> None:
        self._project, self._repository = project, repository
        self.tip = repository.resolve(head_name or "HEAD")
        # None stands for the working tree.
        self.head = self.tip if head_name or not repository.has_changes() else None
        self.base = _merge_base(repository, base_name, self.tip)
        self.notes: list[str] = []

        checked_out, current = repository.resolve("HEAD"), project.settings
        is_elsewhere = repository.merge_base(self.tip, checked_out) != self.tip
        # Both ends lie in the past, and run today's suite.
        self.is_past = not is_elsewhere and self.tip != checked_out
        of_head = (self._settings_at(self.tip) if self.tip != checked_out else None) or current
        of_base = self._settings_at(self.base) or current
        # A base that names no roots may be older than the setting.
        self.base_settings = replace(of_base, source_roots=of_base.source_roots or current.source_roots)
        self.head_settings = replace(of_head if is_elsewhere else current, env_matrix=of_base.env_matrix)
        self.base_has_suite = self._has_suite(self.base, of_base)
        self.head_brings_suite = is_elsewhere and self._has_suite(self.tip, of_head)

        folders = {of_base.benchmark_dir, of_head.benchmark_dir}
        self.suite_edits = self._edits(self.head, folders)
        # Otherwise these numbers would pass for those of the branch's own suite.
        is_branchs_suite = (
            not self._edits(None, {of_base.benchmark_dir, current.benchmark_dir})
            and current.benchmark_dir == of_base.benchmark_dir
        )
        self.runs_bases_suite = (
            (self.head_brings_suite or is_branchs_suite) and not self.suite_edits and len(folders) == 1
        )
        self.may_be_stored = self.runs_bases_suite and is_branchs_suite and of_base.env_matrix == current.env_matrix
        self.alters_suite = len(folders) > 1 or any(status != "A" for status in self.suite_edits.values())
        self.notes += self._edited_settings(of_base, of_head)

    def suite_notes(self, before: Catalog, after: Catalog) -> Iterator[str]:
        versions = {description["name"]: description["version"] for description in after.descriptions()}
        for description in before.descriptions():
            name = description["name"]
            if name in versions and versions[name] != description["version"]:
                yield f"This change edits the benchmark {name}."
            elif name not in versions and not after.problems:
                yield f"This change deletes the benchmark {name}."
        if names := sorted(self.suite_edits):
            more = f" and {len(names) - _NAMED_FILES} more" if len(names) > _NAMED_FILES else ""
            yield f"This change edits the suite: {', '.join(names[:_NAMED_FILES])}{more}."

    def _edited_settings(self, before: Settings, after: Settings) -> Iterator[str]:
        def edited(names: Mapping[str, str]) -> list[str]:
            return list(
                dict.fromkeys(label for name, label in names.items() if getattr(before, name) != getattr(after, name))
            )

        if before.path != after.path:
            yield f"This change moves the configuration to {os.path.relpath(after.path, self._repository.root)}."
        for label in edited(_RULES):
            verb = "apply" if label == "limits" else "applies"
            yield f"This change edits the gate's {label}. The base's {verb} until it is merged."
        if labels := edited({**{name: name for name in BUILD_SETTINGS}, **_OTHER_SETTINGS}):
            yield f"This change edits how it is built and measured: {', '.join(labels)}."
        if self._edits(self.head, {one.folder / triage_file.FILE_NAME for one in (before, after)}):
            yield f"This change edits {triage_file.FILE_NAME}, which decides what the history alerts on."

    def _settings_at(self, commit: Commit) -> Settings | None:
        path = self._config_at(commit)
        content = self._repository.file_at(commit, path)
        try:
            label = f"{path.name} at {commit.short}"
            return (
                None if content is None else parse_settings(limited_text(content, MAX_CONFIG_BYTES, label), path, label)
            )
        except UserError as error:
            self.notes.append(
                f"The working tree's settings apply, because those of {commit.short} cannot be read. {error}"
            )
            return None

    def _config_at(self, commit: Commit) -> Path:
        """Where the configuration was then. It may have been renamed or moved since, or be hidden by a new one."""
        current, root = self._project.settings.path, self._repository.root
        if self._repository.file_at(commit, current) is not None:
            return current
        names = self._repository.text("ls-tree", "-r", "-z", "--name-only", commit.hash).split("\0")
        known = [root / name for name in names if PurePosixPath(name).name in (*CONFIG_NAMES, current.name)]
        # One that is still there, and was not asked for, may belong to another suite.
        fitting = (
            path
            for path in known
            if path.parent == current.parent or not path.exists() or "--config" not in self._project.flags
        )
        return min(
            fitting,
            key=lambda path: (path.exists(), len(Path(os.path.relpath(path, current.parent)).parts)),
            default=current,
        )

    def _has_suite(self, commit: Commit, settings: Settings) -> bool:
        """False also for a suite that is kept in another repository."""
        return self._repository.file_at(commit, settings.benchmark_dir / "__init__.py") is not None

    def _edits(self, head: Commit | None, paths: Iterable[Path]) -> dict[str, str]:
        """git's letter for each file below `paths` that differs from the base, by its name."""
        repository = self._repository
        inside = [f":(literal){path}" for path in paths if path.is_relative_to(repository.root)]
        if not inside:
            return {}
        ends = [self.base.hash, *([head.hash] if head else [])]
        words = repository.text(
            "diff", "-z", "--name-status", "--no-renames", "--ignore-submodules=none", *ends, "--", *inside
        ).split("\0")
        untracked = "" if head else repository.text("ls-files", "-z", "--others", "--exclude-standard", "--", *inside)
        edits = dict.fromkeys(filter(None, untracked.split("\0")), "A") | dict(
            zip(words[1::2], words[::2], strict=False)
        )
        return {name: status for name, status in edits.items() if "__pycache__" not in name}


def _merge_base(repository: Repository, base_name: str, tip: Commit) -> Commit:
    if repository.is_shallow():
        named = repository.find(base_name)
        if named is None or repository.merge_base(named, tip) is None:
            raise UserError(
                f"This clone is shallow and lacks the merge base with {base_name}. Run "
                "`git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or clone with full history."
            )
    if base := repository.merge_base(repository.resolve(base_name), tip):
        return base
    raise UserError(f"{base_name} and {tip.short} have no commit in common.")
