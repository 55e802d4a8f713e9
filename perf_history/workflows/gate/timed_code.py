"""Follows what a pytest test hands to a timer, also through helpers, fixtures and parameters.

It goes by names alone, so a name stands for everything that any of the test's code binds to it.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_TIMERS = {"benchmark", "codspeed_benchmark", "benchmark_timer"}
_Function = ast.FunctionDef | ast.Lambda


class _Call(NamedTuple):
    func: ast.AST
    args: Sequence[ast.AST]
    keywords: Sequence[ast.keyword] = ()

    def handed_on(self) -> Iterator["_Call"]:
        """The call that a timer or `partial` makes of its arguments."""
        for target in self.args[:1] or [word.value for word in self.keywords if word.arg in ("target", "fn")]:
            yield _Call(target, self.args[1:], self.keywords)


class TimedCode:
    def __init__(self, code: Iterable[ast.AST]) -> None:
        """`code` is the test and all that it uses."""
        nodes = [part for node in code for part in ast.walk(node)]
        self._values: dict[str, set[ast.AST]] = defaultdict(set)
        self._bind(pair for node in nodes for pair in _bindings(node))
        calls = [_Call(node.func, node.args, node.keywords) for node in nodes if isinstance(node, ast.Call)]
        decorated = ((one, node) for node in nodes for one in getattr(node, "decorator_list", ()))
        calls += (_Call(one, [node]) for one, node in decorated if isinstance(one, ast.Name))  # not `mark.benchmark`
        calls += [one for call in calls if _key(call.func) == "partial" for one in call.handed_on()]
        while True:
            timed = [one for call in calls if self._is_timer(call.func) for one in call.handed_on()]
            callees = [(call, one) for call in (*calls, *timed) for one in self._functions(call.func)]
            if not self._bind(pair for call, callee in callees for pair in _arguments(call, callee)):
                break
        # The helper `run` that calls the timer is not the `op.run` that it times.
        timers = {call.func for call in calls if self._is_timer(call.func)}
        helpers = [one for one in nodes if isinstance(one, ast.FunctionDef) and timers.intersection(ast.walk(one))]
        self._helpers = {helper.name for helper in helpers}
        for helper in helpers:
            self._values[helper.name].discard(helper)
        # A timer that the suite's files do not show may get any function that is handed to a call.
        handed = (one for call in calls for one in (*call.args, *(word.value for word in call.keywords)))
        self._targets = [call.func for call in timed] or list(filter(self._functions, handed))

    def functions(self) -> set[str]:
        """The names of the functions and classes that run inside the timer."""
        found = self._origins(self._targets, into_calls=True)
        return {node.name for node in found if isinstance(node, ast.FunctionDef | ast.ClassDef)}

    def with_makers(self) -> set[str]:
        """Also those of the builders, fixtures and tables that they come from."""
        found = self._origins(self._targets, into_calls=True, into_makers=True)
        names = {_key(node) for node in found if isinstance(node, ast.Name | ast.Attribute)}
        return (names - self._helpers) | self.functions()

    def _bind(self, pairs: Iterable[tuple[str, ast.AST]]) -> bool:
        """Says whether any of them is new."""
        new = [(name, value) for name, value in pairs if name and value not in self._values[name]]
        for name, value in new:
            self._values[name].add(value)
        return bool(new)

    def _is_timer(self, callee: ast.AST) -> bool:
        return not _TIMERS.isdisjoint(map(_key, self._origins([callee])))

    def _functions(self, node: ast.AST) -> list[_Function]:
        return [one for one in self._origins([node]) if isinstance(one, _Function)]

    def _origins(self, nodes: Iterable[ast.AST], into_calls: bool = False, into_makers: bool = False) -> set[ast.AST]:
        """What these expressions may stand for. The arguments of a call are its workload, unless they are functions."""
        pending, found = list(nodes), set[ast.AST]()
        while pending:
            if (node := pending.pop()) in found:
                continue
            found.add(node)
            pending += self._values.get(_key(node), ())
            if isinstance(node, ast.Attribute) and into_calls:
                pending += self._class_behind(node)
            if isinstance(node, _Function) and into_calls:
                pending += (part.func for part in ast.walk(node) if isinstance(part, ast.Call))
            elif isinstance(node, ast.Call):
                pending += [node.func] * into_makers
                wraps = _key(node.func) in ("partial", "param")
                # As in `torch.compile(kernel)`.
                first = (one for argument in node.args[:1] for one in (argument, *self._named(argument)))
                pending += (one for one in first if wraps or isinstance(one, _Function))
            else:
                pending += self._wrappers_at(node) or _choices(node)
        return found

    def _class_behind(self, node: ast.AST) -> list[ast.AST]:
        """An inherited method runs the class's own, as in `Op.apply` and `Layer().cuda()`."""
        while isinstance(node, ast.Attribute | ast.Call):
            node = node.value if isinstance(node, ast.Attribute) else node.func
        return [node] if ast.ClassDef in map(type, self._named(node)) else []

    def _wrappers_at(self, node: ast.AST) -> list[ast.AST]:
        """A function that returns inputs beside a lambda, as in `x, call = prepare()`, is no builder of a kernel."""
        match node:
            case ast.Subscript(value, ast.Constant(int() as index)):
                rows = (getattr(one, "elts", []) for one in self._values.get(_key(value), ()))
                entries = [entry for row in rows for entry in row[index : index + 1]]
                return entries if any(ast.Lambda in map(type, self._named(one)) for one in entries) else []
        return []

    def _named(self, node: ast.AST) -> set[ast.AST]:
        return self._values.get(_key(node)) or {node}


def parameter_lists(node: ast.AST) -> Iterator[tuple[list[str], ast.expr]]:
    """The names and the values of a `parametrize`, or of a fixture's `params`."""
    match node:
        case ast.Call(func, [names, values, *_]) if _key(func) == "parametrize":
            texts = (str(one.value) for one in ast.walk(names) if isinstance(one, ast.Constant))
            yield ",".join(texts).replace(",", " ").split(), values
        case ast.FunctionDef(name):
            yield from (([name], values) for values in _fixture_option(node, "params"))


def fixture_names(node: ast.AST) -> set[str]:
    """Its own, and the one in `@pytest.fixture(name="rows")`. Empty if it is no fixture."""
    if not (isinstance(node, ast.FunctionDef) and any("fixture" in _key(one) for one in node.decorator_list)):
        return set()
    return {node.name, *(str(one.value) for one in _fixture_option(node, "name") if isinstance(one, ast.Constant))}


def _fixture_option(node: ast.FunctionDef, option: str) -> list[ast.expr]:
    return [word.value for one in node.decorator_list for word in getattr(one, "keywords", ()) if word.arg == option]


def _key(node: ast.AST) -> str:
    """`f` stands for `f` and `x.f`, and `f()` for what they return."""
    if isinstance(node, ast.Call):
        return f"{_key(node.func)}()"
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _choices(node: ast.AST) -> Iterable[ast.AST]:
    """A table stands for its entries, Triton's `kernel[grid]` for the kernel, and `timer.pedantic` for the timer."""
    if isinstance(node, ast.Subscript | ast.Starred) or (isinstance(node, ast.Attribute) and node.attr == "pedantic"):
        return [node.value]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    return [*getattr(node, "elts", ()), *getattr(node, "values", ())]


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for names, values in parameter_lists(node):
        yield from ((name, values) for name in names)
    match node:
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value) | ast.For(target, value):
            yield _key(target), value
            entries = getattr(value, "elts", ()) if isinstance(node, ast.Assign) else ()
            for index, one in enumerate(getattr(target, "elts", ())):
                yield _key(one), entries[index] if index < len(entries) else ast.Subscript(value, ast.Constant(index))
        case ast.alias(name, str() as asname):
            yield from ((asname, ast.Name(name)), (f"{asname}()", ast.Call(ast.Name(name), [], [])))
        case ast.ClassDef(name):
            yield name, node
            for method in (one for one in node.body if isinstance(one, ast.FunctionDef)):
                yield (name, method) if method.name == "__init__" else (method.name, node)
        case ast.FunctionDef(name):
            results = [one.value for one in ast.walk(node) if isinstance(one, ast.Return | ast.Yield) and one.value]
            fixtures = fixture_names(node)
            yield from ((own, result) for own in fixtures or [f"{name}()"] for result in results)
            yield from [] if fixtures else [(name, node)]


def _arguments(call: _Call, callee: _Function) -> Iterator[tuple[str, ast.AST]]:
    """`*args` stands for its first item, which is the one that a timer calls."""
    positional = (*callee.args.posonlyargs, *callee.args.args, callee.args.vararg)
    names = [one.arg for one in positional if one and one.arg not in ("self", "cls")]
    yield from zip(names, call.args, strict=False)
    yield from ((word.arg, word.value) for word in call.keywords if word.arg)
