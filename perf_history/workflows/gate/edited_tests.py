"""What a change edits of one pytest test, and of all that the test uses from the suite's files.

A kernel among the tests cannot be run with the other side's workload. So no measurement shows it to be slower if the
same change also gives it less to do, and only the source tells that this may have happened.
"""

import ast
import copy
import functools
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from perf_history.measure.suites.version import shape_of
from perf_history.model.collectors import PROSE
from perf_history.workflows.gate.changed_files import ChangedFiles
from perf_history.workflows.gate.effects import defined_by, effects_of, names_in
from perf_history.workflows.gate.reach import CannotTellError, Source
from perf_history.workflows.gate.timed_code import TimedCode, fixture_names, parameter_lists

Edit = Literal["nothing", "something", "the timed code and more"]
# The statements at the top of the suite's files, in order, by the names that they define.
_Definitions = Mapping[str, list[ast.AST]]
_ALWAYS = ""  # stands for those that bear on a test which does not name them
_CODE = (ast.FunctionDef, ast.ClassDef)


class EditedTests:
    def __init__(self, files: ChangedFiles) -> None:
        self._files = files
        self._of_function = functools.cache(self._find)

    def of(self, node_id: str, named_by: Iterable[str] = ()) -> Edit:
        """`named_by` holds the parameters in the name of the case."""
        try:
            return self._of_function(node_id.partition("[")[0], frozenset(named_by))
        except (CannotTellError, RecursionError):
            return "something"

    def _find(self, function: str, named_by: frozenset[str]) -> Edit:
        files, (*classes, test) = self._files, function.split("::")[1:] or [_ALWAYS]
        starts = files.seen_in(function)
        before, after = (
            _definitions(side, sorted(filter(files.in_suite, side.imports.closure(starts))), classes)
            for side in files.sides
        )
        roots = [*classes, test, _ALWAYS]
        before = _used(before, roots)
        # Again, since what only a new value uses is then no longer reached.
        after = _used(_without_new_values(_used(after, roots), before, named_by), roots)
        sides = before, after
        edited = {name for name in {*before, *after} if _shapes(before, name) != _shapes(after, name)}
        for timed in _timed(sides, test) if edited else ():
            workload = {name for side in sides for name in _reached(side, roots, without=timed)}
            kernels = [name for name in edited & timed & before.keys() if not _is_renamed(name, timed, before, after)]
            if kernels and edited & workload:
                return "the timed code and more"
        # Nothing shows which tests read a file of data or of C++.
        others = (path for path in files.edited if path.suffix not in (".py", *PROSE))
        return "something" if edited or any(map(files.in_suite, others)) else "nothing"


def _timed(sides: Iterable[_Definitions], test: str) -> tuple[set[str], set[str]]:
    """Its functions and classes, without and with those that make them. A maker may hold the kernel or the workload."""
    inner, outer = set[str](), set[str]()
    for side in sides:
        code = {name for name, nodes in side.items() if any(isinstance(one, _CODE) for one in nodes)} - {test, _ALWAYS}
        fixtures = {name for name in code if any(map(fixture_names, side[name]))}
        timed = TimedCode(node for nodes in side.values() for node in nodes)
        inner |= code & _reached(side, timed.functions(), without=fixtures)
        outer |= code & _reached(side, timed.with_makers())
    return inner, outer


def _is_renamed(name: str, timed: Iterable[str], before: _Definitions, after: _Definitions) -> bool:
    """Whether new timed code differs from it in nothing but the name."""
    shapes = _shapes(before, name)
    return name not in after and any(
        [shape.replace(repr(new), repr(name)) for shape in _shapes(after, new)] == shapes
        for new in timed
        if new not in before
    )


def _without_new_values(after: _Definitions, before: _Definitions, named_by: frozenset[str]) -> _Definitions:
    """A new value of a parameter is another case. But it may take the name of a later one that is named by position."""
    known = {shape_of(value) for _, values in _listed(before) for value in values}
    after = copy.deepcopy(after)
    for names, values in _listed(after):
        while values and shape_of(values[-1]) not in known:
            values.pop()
        if named_by.issuperset(names):
            values[:] = (value for value in values if shape_of(value) in known)
    return after


def _listed(definitions: _Definitions) -> list[tuple[list[str], list[ast.expr]]]:
    """The parameters whose values are spelt out, in place or in a constant that serves nothing else."""
    nodes = [part for own in definitions.values() for node in own for part in ast.walk(node)]
    lists = [pair for node in nodes for pair in parameter_lists(node)]
    others = set(nodes) - {values for _, values in lists}
    read = {node.id for node in others if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    lists += [
        (names, node.value)
        for names, values in lists
        if isinstance(values, ast.Name) and values.id not in read
        for node in definitions.get(values.id, ())
        if isinstance(node, ast.Assign)
    ]
    return [(names, values.elts) for names, values in lists if isinstance(values, ast.List | ast.Tuple)]


def _definitions(side: Source, paths: Iterable[Path], classes: Container[str]) -> _Definitions:
    """A name that several files define stands for all of them."""
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for module in map(side.imports.tree, paths):
        found[_ALWAYS] += effects_of(module)
        bound = Counter[str]()
        for node in _with_members(module.body, classes):
            # Which of several assignments to a name it sees.
            at_once = [*node.decorator_list, node.args] if isinstance(node, ast.FunctionDef) else [node]
            seen = [ast.Constant(f"{one} {bound[one]}") for one in sorted(names_in(at_once)) if bound[one] > 1]
            bound.update(defined_by(node))
            for name in defined_by(node) | fixture_names(node):
                found[_ALWAYS if _is_used_by_pytest(name, node) else name] += [node, *seen]
        for statement in ast.walk(module):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    origin = ast.ImportFrom(getattr(statement, "module", None), [alias], 0)
                    name = alias.asname or alias.name.partition(".")[0]
                    # That one more file imports it changes nothing.
                    found[name] += [origin] * (shape_of(origin) not in _shapes(found, name))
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


def _is_used_by_pytest(name: str, node: ast.stmt) -> bool:
    decorators = getattr(node, "decorator_list", ())
    return name.startswith(("pytest", "setup_", "setUp")) or any("autouse" in ast.unparse(one) for one in decorators)


def _shapes(definitions: _Definitions, name: str) -> list[str]:
    return list(map(shape_of, definitions.get(name, ())))


def _used(definitions: _Definitions, names: Iterable[str]) -> _Definitions:
    return {name: definitions[name] for name in _reached(definitions, names) if name in definitions}


def _reached(definitions: _Definitions, names: Iterable[str], without: Container[str] = ()) -> set[str]:
    pending, seen = list(names), set[str]()
    while pending:
        if (name := pending.pop()) not in seen and name not in without:
            seen.add(name)
            pending += (one for node in definitions.get(name, ()) for one in _mentioned(node))
    return seen


def _mentioned(node: ast.AST) -> Iterator[str]:
    """A fixture is named by an argument, or by a text."""
    for part in ast.walk(node):
        for field in ("id", "attr", "arg", "value", *["name"] * isinstance(part, ast.alias)):
            if isinstance(name := getattr(part, field, None), str) and name:
                yield name
