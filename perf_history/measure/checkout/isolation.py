"""Makes this process import the project from one commit's folder and from nowhere else.

Putting the folder first on the path is not enough: an editable install would supply every module that the commit lacks.
"""

import importlib.util
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_HARNESS = __name__.partition(".")[0]
_HARNESS_FOLDER = Path(__file__).parents[2]


@dataclass(frozen=True)
class CodeTree:
    """Where a measuring process finds the project's code, and where it must not."""

    checkout: Path
    roots: tuple[Path, ...]
    working_tree: Path
    working_tree_roots: tuple[Path, ...]
    variables: dict[str, str] = field(default_factory=dict)


class LeakError(Exception):
    """Some of the project's code came from elsewhere than the commit."""


def _answering_none(find_spec: Callable[..., ModuleSpec | None]) -> Callable[..., ModuleSpec | None]:
    """A finder can keep the later ones from supplying a module only by raising. Code that merely asks expects None."""

    def asking(name: str, package: str | None = None) -> ModuleSpec | None:
        try:
            return find_spec(name, package)
        except ModuleNotFoundError as error:
            # A missing parent package is an error for Python too.
            if error.name != importlib.util.resolve_name(name, package):
                raise
            return None

    return asking


class CommitImporter:
    def __init__(self, code: CodeTree, suite_folder: Path) -> None:
        self._code = code
        self._suite_folder = suite_folder
        self._roots = [str(root) for root in code.roots]
        self._foreign_roots = [root for root in code.working_tree_roots if root not in code.roots]
        listed = {module.name for module in pkgutil.iter_modules([*self._roots, *map(str, self._foreign_roots)])}
        # Or, where the roots are wrong, the host's installed copy would be timed under every commit's name.
        listed.add(code.variables["ASV_PROJECT"].lower().replace("-", "_"))
        self._project_names = listed - {_HARNESS, suite_folder.name, *sys.stdlib_module_names}
        self._verified: set[str] = set()
        self._last_seen = 0, ""

    def install(self) -> None:
        sys.path[:] = self._roots + [entry for entry in sys.path if Path(entry).resolve() not in self._foreign_roots]
        sys.meta_path.insert(0, self)
        importlib.util.find_spec = _answering_none(importlib.util.find_spec)
        # For benchmarks that start another Python.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*self._roots, os.environ.get("PYTHONPATH")]))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._project_names:
            return None
        spec = PathFinder.find_spec(name, self._roots if path is None else path, target)
        # A package without a folder, such as a vendored six.moves, brings an importer of its own.
        if spec is None and (path is None or len(path) > 0):
            raise ModuleNotFoundError(f"No module named {name!r} in this commit's source_roots", name=name)
        return spec

    def verify(self) -> None:
        """Raises LeakError when a loaded module of the project lies outside the commit's folder."""
        # Most tasks import nothing, and going through torch's thousands of modules takes longer than a small case.
        if (seen := (len(sys.modules), next(reversed(sys.modules)))) == self._last_seen:
            return
        for name in sys.modules.keys() - self._verified:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and self._is_leak(name, Path(file)):
                raise LeakError(f"{name} was imported from {file}, not from the commit; check `source_roots`")
            self._verified.add(name)
        self._last_seen = seen

    def _is_leak(self, name: str, file: Path) -> bool:
        package = name.partition(".")[0]
        if _lies_in(file, _HARNESS_FOLDER) or _lies_in(file, self._suite_folder):
            return False
        # A module's own place under a root: a virtual environment that merely lies under one is no leak.
        for root in self._foreign_roots:
            if _lies_in(file, root) and (file.parent == root or _lies_in(file, root / package)):
                return True
        if self._is_tracked_file_of_the_working_tree(file):
            return True
        is_installed_copy = package in self._project_names and name == package
        return is_installed_copy and not any(_lies_in(file, root) for root in self._code.roots)

    def _is_tracked_file_of_the_working_tree(self, file: Path) -> bool:
        tree, checkout = self._code.working_tree, self._code.checkout
        return tree != checkout and _lies_in(file, tree) and checkout.joinpath(*file.parts[len(tree.parts) :]).is_file()


def _lies_in(file: Path, folder: Path) -> bool:
    """`is_relative_to` takes a quarter of a second for torch's modules."""
    return file.parts[: len(folder.parts)] == folder.parts
