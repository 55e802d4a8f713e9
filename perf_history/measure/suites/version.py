"""A kernel suite's version: a hash of the syntax of its `case` and of the suite's helpers that it uses.

Layout, comments, docstrings, annotations and the axes do not count, so tidying a suite does not mark its history.
"""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from types import ModuleType

_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")
_AXES = ("axes", "device_axes", "params", "param_names")


@functools.cache
def suite_version(suite: type) -> str:
    walker = _Walker(suite)
    walker.visit_attribute("case")
    walker.visit_attribute("setup")
    return hashlib.sha256("\n".join(sorted(walker.shapes.values())).encode()).hexdigest()


class _Walker:
    def __init__(self, suite: type) -> None:
        self._suite = suite
        self._packages = {owner.__module__.partition(".")[0] for owner in suite.__mro__} - {
            __name__.partition(".")[0],
            *sys.stdlib_module_names,
        }
        self.shapes: dict[ast.stmt, str] = {}

    def visit_attribute(self, name: str) -> None:
        # Every class that defines it, because an override may call the one that it hides.
        for owner in self._suite.__mro__:
            module = sys.modules[owner.__module__]
            if name in vars(owner) and self._is_ours(module) and name not in _AXES:
                for node in ast.walk(_tree(module)):
                    if isinstance(node, ast.ClassDef) and node.name == owner.__name__:
                        self._visit_definitions(module, node.body, name)

    def _visit_global(self, module: ModuleType, name: str) -> None:
        if self._is_ours(module):
            self._visit_definitions(module, _tree(module).body, name)

    def _visit_definitions(self, module: ModuleType, body: list[ast.stmt], name: str) -> None:
        for statement in body:
            if isinstance(statement, ast.ImportFrom):
                self._follow_import(module, statement, name)
            elif name in _defined_names(statement) and statement not in self.shapes:
                self.shapes[statement] = _shape(statement)
                self._visit_uses(module, statement)

    def _follow_import(self, module: ModuleType, statement: ast.ImportFrom, name: str) -> None:
        home = sys.modules.get(resolve_name("." * statement.level + (statement.module or ""), module.__package__))
        for alias in statement.names:
            if home not in (None, module) and (alias.asname or alias.name) in (name, "*"):
                self._visit_global(home, name if alias.name == "*" else alias.name)

    def _visit_uses(self, module: ModuleType, statement: ast.stmt) -> None:
        nodes = list(_walk(statement))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id not in local:
                self._visit_global(module, node.id)
            elif isinstance(node, ast.Attribute):
                if isinstance(node.value, ast.Name) and node.value.id in ("self", "cls"):
                    self.visit_attribute(node.attr)
                elif home := _module_named(module, node.value):
                    self._visit_global(home, node.attr)

    def _is_ours(self, module: ModuleType) -> bool:
        return module.__name__.partition(".")[0] in self._packages


@functools.cache
def _tree(module: ModuleType) -> ast.Module:
    try:
        return ast.parse(inspect.getsource(module))
    except (OSError, TypeError):  # an empty or compiled module
        return ast.parse("")


def _module_named(module: ModuleType, node: ast.expr) -> ModuleType | None:
    value = None
    if isinstance(node, ast.Name):
        value = vars(module).get(node.id)
    elif isinstance(node, ast.Attribute) and (parent := _module_named(module, node.value)):
        value = vars(parent).get(node.attr)
    return value if isinstance(value, ModuleType) else None


def _defined_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    inner = (child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.stmt))
    assigned = (node for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return {node.id for node in assigned}.union(*map(_defined_names, inner))


def _fields(node: ast.AST) -> Iterator[tuple[str, object]]:
    """The fields that carry meaning. Empty ones are left out, since each Python release adds some."""
    for name, value in ast.iter_fields(node):
        if name == "body" and isinstance(value, list):
            value = [
                part for part in value if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant))
            ]
        if name not in _IGNORED_FIELDS and value is not None and value != []:
            yield name, value


def _walk(value: object) -> Iterator[ast.AST]:
    if isinstance(value, ast.AST):
        yield value
        value = [child for _, child in _fields(value)]
    if isinstance(value, list):
        for child in value:
            yield from _walk(child)


def _shape(value: object) -> str:
    if isinstance(value, ast.AnnAssign) and value.value:
        value = ast.Assign(targets=[value.target], value=value.value)
    if isinstance(value, ast.AST):
        return f"{type(value).__name__}({','.join(f'{name}={_shape(child)}' for name, child in _fields(value))})"
    return f"[{','.join(map(_shape, value))}]" if isinstance(value, list) else repr(value)
