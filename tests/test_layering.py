"""Imports follow the flow of data, as docs/architecture.md says."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PARTS = [f"perf_history.{part}" for part in ("measure", "store", "formats", "analysis", "report", "workflows", "cli")]
MEASURE, STORE, FORMATS, ANALYSIS, REPORT, WORKFLOWS, CLI = PARTS
FORBIDDEN = {
    "ops": ["perf_history"],
    "kernels": ["perf_history", "tile_ops"],
    "perf_history": ["tile_ops", "tile_ops_kernels", "tilelang"],
    "perf_history/measure": [FORMATS, ANALYSIS, REPORT, WORKFLOWS, CLI, "pandas"],
    "perf_history/store": [MEASURE, FORMATS, ANALYSIS, REPORT, WORKFLOWS, CLI, "torch"],
    "perf_history/formats": [MEASURE, ANALYSIS, WORKFLOWS, CLI, "torch"],
    "perf_history/analysis": [MEASURE, FORMATS, WORKFLOWS, CLI, "torch", "subprocess", "os", "pathlib"],
    "perf_history/report": [MEASURE, WORKFLOWS, CLI, "torch"],
    "perf_history/workflows": [CLI, "torch"],
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_part_does_not_import_those_after_it(folder):
    prefixes = tuple(f"{name}." for name in FORBIDDEN[folder])
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert [
        (path.name, name) for path in files for name in imported_names(path) if f"{name}.".startswith(prefixes)
    ] == []


def test_a_measuring_process_starts_without_the_heavy_libraries():
    script = "import sys, perf_history.measure.server; print({'torch', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
