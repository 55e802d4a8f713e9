"""What a change edits of one pytest test, and of all that the test uses from the suite's files.

A kernel among the tests cannot be run with the other side's workload. So no measurement shows it to be slower if the
same change also gives it less to do, and only the source tells that this may have happened.
"""

import ast
import copy
import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from perf_history.measure.suites.version import shape_of
from perf_history.model.collectors import PROSE
from perf_history.workflows.gate.changed_files import ChangedFiles
from perf_history.workflows.gate.effects import defined_by, effects_of
from perf_history.workflows.gate.reach import CannotTellError, Source

Edit = Literal["nothing", "something", "the timed code and more"]
# The statements at the top of the suite's files, by the names that they define.
_Definitions = Mapping[str, list[ast.AST]]
_ALWAYS = ""  # stands for those that bear on a test which does not name them
_CODE = (ast.FunctionDef, ast.ClassDef)
_TIMERS = {"benchmark", "codspeed_benchmark", "benchmark_timer"}


class EditedTests:
    def __init__(self, files: ChangedFiles) -> None:
        self._files = files
        self._of_function = functools.cache(self._find)

    def of(self, node_id: str) -> Edit:
        try:
            return self._of_function(node_id.partition("[")[0])
        except (CannotTellError, RecursionError):
            return "something"

    def _find(self, function: str) -> Edit:
        files, (*classes, test) = self._files, function.split("::")[1:] or [_ALWAYS]
        starts = files.seen_in(function)
        before, after = (
            _definitions(side, sorted(filter(files.in_suite, side.imports.closure(starts))), classes)
            for side in files.sides
        )
        used = {name for side in (before, after) for name in _reached(side, [*classes, test, _ALWAYS])}
        edited = {name for name in used if _shapes(before, name) != _shapes(after, name)}
        timed = _reached(after, (name for node in after.get(test, ()) for name in _timed_names(node))) - {test}
        kernels = {name for name in edited & timed if any(isinstance(one, _CODE) for one in before.get(name, ()))}
        if kernels and edited - timed - _reached(before, kernels):
            return "the timed code and more"
        # Nothing shows which tests read a file of data or of C++.
        others = (path for path in files.edited if path.suffix not in (".py", *PROSE))
        return "something" if edited or any(map(files.in_suite, others)) else "nothing"


def _definitions(side: Source, paths: Iterable[Path], classes: Container[str]) -> _Definitions:
    """A name that several files define stands for all of them."""
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for module in map(side.imports.tree, paths):
        found[_ALWAYS] += effects_of(module)
        for node in _with_members(module.body, classes):
            for name in defined_by(node) | _fixture_names(node):
                found[_ALWAYS if _is_used_by_pytest(name, node) else name].append(node)
        for statement in ast.walk(module):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    origin = ast.ImportFrom(getattr(statement, "module", None), [alias], 0)
                    found[alias.asname or alias.name.partition(".")[0]].append(origin)
    return found


def _with_members(body: Iterable[ast.stmt], classes: Container[str]) -> Iterator[ast.stmt]:
    """A test does not use all of its own class, such as the other tests in it."""
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name in classes:
            rest = copy.copy(node)
            rest.body = [member for member in node.body if not defined_by(member)]
            yield from (rest, *_with_members(node.body, classes))
        else:
            yield node


def _fixture_names(node: ast.stmt) -> set[str]:
    """As in `@pytest.fixture(name="rows")`."""
    keywords = (word for one in getattr(node, "decorator_list", ()) for word in getattr(one, "keywords", ()))
    return {name for word in keywords if word.arg == "name" for name in _mentioned(word.value)}


def _is_used_by_pytest(name: str, node: ast.stmt) -> bool:
    decorators = getattr(node, "decorator_list", ())
    return name.startswith(("pytest", "setup_", "setUp")) or any("autouse" in ast.unparse(one) for one in decorators)


def _shapes(definitions: _Definitions, name: str) -> set[str]:
    return set(map(shape_of, definitions.get(name, ())))


def _reached(definitions: _Definitions, names: Iterable[str]) -> set[str]:
    pending, seen = list(names), set[str]()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += (one for node in definitions.get(name, ()) for one in _mentioned(node))
    return seen


def _mentioned(node: ast.AST) -> Iterator[str]:
    """A fixture is named by an argument, or by a text."""
    for part in ast.walk(node):
        for field in ("id", "attr", "arg", "value", *["name"] * isinstance(part, ast.alias)):
            if isinstance(name := getattr(part, field, None), str) and name:
                yield name


def _timed_names(test: ast.AST) -> set[str]:
    """What it hands to a timer, and what that calls or is built by. Their arguments are the workload."""
    nodes = list(ast.walk(test))
    local = [(node.name, node) for node in nodes if isinstance(node, ast.FunctionDef)]
    sources = [*local, *(pair for node in nodes if isinstance(node, ast.Assign) for pair in _assigned(node))]
    calls = (node for node in nodes if isinstance(node, ast.Call) and not _TIMERS.isdisjoint(_mentioned(node.func)))
    pending: list[ast.AST] = [one for call in calls for one in call.args[:1] or _targets(call)]
    pending += (node for _, node in local if any(_TIMERS & {*_mentioned(one)} for one in node.decorator_list))
    names = set[str]()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Lambda | ast.FunctionDef):
            pending += (part for part in ast.walk(node) if isinstance(part, ast.Call))
        elif isinstance(node, ast.Call):
            pending += [node.func, *node.args[:1] * ("partial" in _mentioned(node.func))]
        elif isinstance(node, ast.Subscript):  # as in Triton's `kernel[grid]`
            pending.append(node.value)
        elif (name := getattr(node, "id", None) or getattr(node, "attr", None)) and name not in names:
            names.add(name)
            pending += (source for own, source in sources if own == name)
    return names


def _targets(call: ast.Call) -> list[ast.expr]:
    return [word.value for word in call.keywords if word.arg in ("target", "fn")]


def _assigned(node: ast.Assign) -> Iterator[tuple[str, ast.AST]]:
    pairs = zip(getattr(node.targets[0], "elts", node.targets), getattr(node.value, "elts", [node.value]), strict=False)
    return ((target.id, value) for target, value in pairs if isinstance(target, ast.Name))
