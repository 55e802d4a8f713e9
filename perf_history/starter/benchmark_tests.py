"""Finds the benchmarks among a project's pytest tests, without importing anything."""

import ast
import os
import re
from pathlib import Path

from perf_history.system.git import Repository

_FIXTURES = {"benchmark", "codspeed_benchmark", "benchmark_timer", "benchmark_record"}
_TEST_MODULE = re.compile(r"test_.*\.py|.*_test\.py")
# TileKernels-style plugins skip their benchmarks without it.
_SWITCH = re.compile(r"--run-?bench(mark)?s?")


def pytest_arguments(folder: Path) -> list[str] | None:
    """Those that collect and run the benchmarks. None where there are none."""
    names = Repository(folder).paths("ls-files", "--cached", "--others", "--exclude-standard", "--", "*.py")
    modules, options, used = [], [], set()
    for name in names:
        nodes = _nodes(folder / name)
        tests = (node for node in nodes if isinstance(node, ast.FunctionDef) and node.name.startswith("test"))
        if fixtures := _FIXTURES & {one.arg for test in tests for one in (*test.args.args, *test.args.kwonlyargs)}:
            modules.append(name)
            used |= fixtures
        options += [
            str(node.args[0].value)
            for node in nodes
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "addoption"
            if node.args and isinstance(node.args[0], ast.Constant)
        ]
    if not modules:
        return None
    # A whole folder, so that benchmarks which are added later are found. pytest takes other file names only if named.
    usual = [name for name in modules if _TEST_MODULE.fullmatch(name.name)]
    places = sorted({name.parts[0] if len(name.parts) > 1 else os.curdir for name in usual})
    # A plugin of the project's own may take option names of pytest-benchmark, which some hosts have installed.
    clashes = "benchmark_record" in used and any(option.startswith("--benchmark-") for option in options)
    return [
        *([os.curdir] if os.curdir in places else places),
        *(name.as_posix() for name in modules if name not in usual),
        *dict.fromkeys(filter(_SWITCH.fullmatch, options)),
        *(["-p", "no:benchmark"] if clashes else []),
    ]


def _nodes(path: Path) -> list[ast.AST]:
    try:
        source = path.read_bytes()
        return list(ast.walk(ast.parse(source))) if b"bench" in source else []
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []
