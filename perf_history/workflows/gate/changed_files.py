"""The files of a change's two sides, and which of them a case is known to use."""

import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from perf_history.measure.checkout.build import has_build_steps
from perf_history.model.measurement import Measurement
from perf_history.system.commits import Commit
from perf_history.system.git import Repository
from perf_history.workflows.gate.change import GatedChange
from perf_history.workflows.gate.files import edited_files
from perf_history.workflows.gate.reach import CannotTellError, Source


class ChangedFiles:
    """Those of both sides, by their paths from the repository's root."""

    def __init__(self, change: GatedChange, repository: Repository) -> None:
        self._change, self._repository, root = change, repository, repository.root
        self.edited = {path.relative_to(root) for path in edited_files(repository, change.base, change.head, [root])}
        self._all = {*map(Path, repository.paths("ls-tree", "-r", "--name-only", change.base.hash)), *self.edited}
        self._at_base = functools.cache(lambda path: self._content(change.base, path))
        self.sides = Source(self._all, self._at_base), Source(self._all, self._at_head)
        self._by_name: dict[str, list[Path]] = {}
        for path in self._all:
            self._by_name.setdefault(path.name, []).append(path)

    def in_suite(self, path: Path) -> bool:
        return self._change.head_settings.in_suite(self._repository.root / path)

    def refuse_edits_beyond_imports(self) -> None:
        change = self._change
        for folder in (one for commit in (change.base, change.tip) for one in self._repository.submodules(commit.hash)):
            if any(path.is_relative_to(folder) for path in self.edited):
                raise CannotTellError(f"the change edits the submodule {folder}")
        if has_build_steps(settings := change.head_settings):
            commands = " ".join([*(settings.build_command or ()), *(settings.install_command or ())])
            names = ["setup.py", *(Path(name).name for name in re.findall(r"[\w.-]+\.py\b", commands))]
            names += [f"{name.replace('.', '/')}.py" for name in re.findall(r"-m ([\w.]+)", commands)]
            scripts = [path for name in names for path in self._ending_in(name)]
            for path in sorted(self.edited & self.sides[1].imports.closure(scripts)):
                raise CannotTellError(f"the build runs {path}")

    def seen_in(self, location: str, *surveys: Measurement) -> frozenset[Path]:
        """`location` is the name of the case's module, or its test's id."""
        names = {name for one in surveys for own in json.loads(one.source_files or "{}").values() for name in own}
        if not (declaring := list(self._declaring(location))):
            raise CannotTellError(f"the repository does not hold the file of {location}")
        # A measuring process names a file from a folder on its path, which may be that of a build.
        return frozenset([*declaring, *self._plugins, *(path for name in names for path in self._ending_in(name))])

    @functools.cached_property
    def _plugins(self) -> list[Path]:
        """pytest's options can bring in fixtures that no test imports."""
        modules = (path for path in self._all if path.suffix == ".py" and self.in_suite(path))
        others = (path for path in modules if not re.fullmatch(r"test_.*|.*_test|conftest", path.stem))
        return [path for path in others if self._change.head_settings.collector and b"fixture" in self._at_base(path)]

    def _declaring(self, location: str) -> Iterator[Path]:
        """The files that prepare a case's inputs."""
        settings = self._change.head_settings
        module = location.partition("::")[0] if settings.collector else location.replace(".", "/")
        for path in (path for end in ("", ".py", "/__init__.py") for path in self._ending_in(module + end)):
            if settings.collector or self.in_suite(path):
                beside = (folder / name for folder in path.parents for name in ("conftest.py", "__init__.py"))
                yield path
                yield from (one for one in beside if one in self._all and self.in_suite(one))

    def _ending_in(self, name: str) -> list[Path]:
        parts = Path(os.path.normpath(name)).parts
        return [path for path in self._by_name.get(Path(name).name, ()) if path.parts[-len(parts) :] == parts]

    def _at_head(self, path: Path) -> bytes:
        return self._content(self._change.head, path) if path in self.edited else self._at_base(path)

    def _content(self, commit: Commit | None, name: Path) -> bytes:
        """Empty where that side lacks the file."""
        path = self._repository.root / name
        if commit:
            return self._repository.file_at(commit, path) or b""
        return path.read_bytes() if path.is_file() else b""
