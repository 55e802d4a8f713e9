"""What a test's source and parameters tell before it runs."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from perf_history.measure.suites.version import shape_of
from perf_history.model.case import plugin_case

RECORD = "benchmark_record"


@functools.cache
def shape_of_test(function: Callable[..., Any] | None) -> str:
    """Without its decorators, so that another parameter value is no new version."""
    definition = _definition(function)
    if definition is None:
        return ""
    return shape_of(definition.body[ast.get_docstring(definition) is not None :])


@functools.cache
def recorded_benchmarks(function: Callable[..., Any] | None) -> tuple[str, ...] | None:
    """None unless the test only calls its `benchmark_record`, and spells each name out."""
    definition = _definition(function)
    nodes = list(ast.walk(definition)) if definition else []
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == RECORD]
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.func in uses]
    names = []
    for call in calls:
        texts = {one.arg: one.value.value for one in call.keywords if isinstance(one.value, ast.Constant)}
        kernel, operation = texts.get("kernel"), texts.get("operation")
        if not (isinstance(kernel, str) and isinstance(operation, str)):
            return None
        names.append(plugin_case(kernel, operation, {}).benchmark)
    return tuple(dict.fromkeys(names)) if calls and len(calls) == len(uses) else None


def likely_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """The test's numbers and flags, also inside a dictionary. Text and objects are often recorded in other words."""
    inner = {name: one for value in params.values() if isinstance(value, dict) for name, one in value.items()}
    return {name: value for name, value in {**params, **inner}.items() if isinstance(value, int | float)}


@functools.cache
def _definition(function: Callable[..., Any] | None) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    try:
        statement = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0] if function else None
    except (OSError, TypeError, SyntaxError):
        return None
    return statement if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) else None
