"""Hashes what a benchmark takes from its suite: constants, helpers and data files. asv's version sees none of it."""

import ast
import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from perf_history.measure.suites.version import AXES, Walker, defined_names, shape_of, walk
from perf_history.system.errors import UserError
from perf_history.system.git import Repository

_SETUPS = ("setup", "setUp", "setup_cache")
# asv reads these from a function, and they do not alter the work of a case.
_LABELS = (*AXES, "unit", "timeout", "pretty_name", "pretty_source", "version")


class Workload(NamedTuple):
    version: str | None
    outline: str | None  # the same after a mere rename of what is called, or of its parameters


def workload_of(location: tuple[str, ...], function: object, *, is_kernel: bool) -> Workload:
    """`location` is the module, the class if there is one, and the function's name."""
    try:
        return _workload_of(location, function, is_kernel)
    except RecursionError:  # generated code can be nested more deeply than we can follow
        return Workload(None, None)


def _workload_of(location: tuple[str, ...], function: object, is_kernel: bool) -> Workload:
    module = sys.modules[location[0]]
    owner = getattr(module, location[1]) if len(location) == 3 else object
    walker = _SuiteWalker(owner, Path(sys.modules[location[0].partition(".")[0]].__path__[0]))
    for name in ("case" if is_kernel else location[-1], "__init__", *_SETUPS):
        walker.visit_attribute(name)
    for name in _SETUPS:
        walker.visit_global(module, name)
    # A function, or a class that an assignment has made.
    if owner is object or owner.__qualname__ != location[1]:
        walker.visit_global(module, location[1])
    # A benchmark that a function of the suite has made.
    maker, is_made, _ = getattr(function, "__qualname__", "").partition(".<locals>")
    if is_made and (home := sys.modules.get(function.__module__)):
        walker.visit_global(home, maker.partition(".")[0])
    texts = {node.value for node in walk(list(walker.shapes)) if isinstance(node, ast.Constant)}
    names = {Path(text).name for text in texts if isinstance(text, str)}
    data = [_content_hash(path) for path in _data_files(walker.folder) if path.name in names]
    outlines = (shape_of(statement, _without_names) for statement in walker.shapes)
    return Workload(_digest([*walker.shapes.values(), *data]), _digest([*outlines, *data]))


class _SuiteWalker(Walker):
    """It sees more than a kernel suite's version may, because that must stay as it was released."""

    def __init__(self, owner: type, folder: Path) -> None:
        super().__init__(owner)
        self.folder = folder

    def is_ours(self, module: ModuleType) -> bool:
        return Path(vars(module).get("__file__") or "").is_relative_to(self.folder)

    def visit_definitions(self, module: ModuleType, body: list[ast.stmt], name: str) -> None:
        for statement in body:
            imports, names = _effects(statement)
            for one in imports:
                self.follow_import(module, one, name)
            if name in names:
                self.add(module, statement)

    def add(self, module: ModuleType, statement: ast.stmt) -> None:
        super().add(module, statement)
        for node in ast.walk(statement):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    self.follow_import(module, node, alias.asname or alias.name)


@functools.cache
def _effects(statement: ast.stmt) -> tuple[list[ast.ImportFrom], set[str]]:
    """What it imports, and the names that it defines or alters, as in `SIZES["large"] = 8` or `SIZES.append(8)`."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [], defined_names(statement)
    nodes = list(ast.walk(statement))
    altered: list[ast.expr] = [
        node
        for node in nodes
        if isinstance(node, ast.Attribute | ast.Subscript)
        and isinstance(node.ctx, ast.Store)
        and getattr(node, "attr", None) not in _LABELS
    ]
    calls = (node.value for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
    altered += [call.func for call in calls if isinstance(call.func, ast.Attribute)]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return imports, defined_names(statement) | set(map(_root, altered))


def _root(node: ast.expr) -> str:
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else getattr(node, "id", "")


def _without_names(node: object) -> object:
    if isinstance(node, list):
        return [one for one in node if not isinstance(one, ast.Import | ast.ImportFrom)]
    if isinstance(node, ast.Call):
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        return [*_inner_work(node.func), *sorted(given, key=lambda one: shape_of(one, _without_names))]
    return node


def _inner_work(callee: ast.expr) -> Iterator[ast.expr]:
    """What is left of `make(8).run` without its names."""
    while isinstance(callee, ast.Attribute):
        callee = callee.value
    if not isinstance(callee, ast.Name):
        yield callee


@functools.cache
def _data_files(folder: Path) -> list[Path]:
    """An untracked file may be a benchmark's own output, which would give every run another version."""
    tracked: list[Path] = []
    with suppress(UserError):  # the suite may lie in no repository
        tracked = [folder / name for name in Repository(folder).paths("ls-files", "--recurse-submodules")]
    return [path for path in tracked or folder.rglob("*") if path.suffix not in (".py", ".pyc") and path.is_file()]


@functools.cache
def _content_hash(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:  # the benchmark itself then says what is wrong
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:16]
