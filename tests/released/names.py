"""What a program can name: commands, flags, variables, extras and Python objects."""

import inspect
import pkgutil
import re
import tomllib

import typer

from perf_history.cli.main import app
from tests.released.containment import in_order
from tests.released.project import ROOT

PACKAGES = ("perf_history", "tile_ops")
SUITE_MEMBERS = (
    "axes device_axes devices jsonl samples_per_round timeout device case skip_reason capture_kernel_sources "
    "track_latency"
)
# Documented, though in no `__all__`.
DOCUMENTED = [
    *(f"perf_history:KernelSuite.{member}" for member in SUITE_MEMBERS.split()),
    "perf_history.cli.main:main",
    "perf_history.measure.env:setup",
    "perf_history.measure.env:Host.tool_name",
]
VARIABLE = re.compile(r"\b(?:PERF_HISTORY|TILE_OPS)_[A-Z_]+\b|\bCANN_SET_ENV\b")


def commands(project):
    return {name: _command(command) for name, command in typer.main.get_command(app).commands.items()}


def _command(command):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    options = {flag: one for one in command.params if one.param_type_name == "option" for flag in one.opts}
    inputs = {f"argument {place}": one for place, one in enumerate(arguments, 1)} | options
    required = [name for name, one in inputs.items() if one.required]
    return {"required": required} | {name: _abilities(one) for name, one in inputs.items()}


def _abilities(parameter):
    repeats = parameter.multiple or parameter.nargs == -1
    return ["switch" if getattr(parameter, "is_flag", False) else "value", *["repeats"] * repeats]


def python(project):
    exported = [f"{package}:{name}" for package in PACKAGES for name in pkgutil.resolve_name(package).__all__]
    return {name: _describe(pkgutil.resolve_name(name)) for name in [*exported, *DOCUMENTED]}


def _describe(thing):
    if not callable(thing):
        return {"value": _constant(thing)}
    if isinstance(thing, type) and issubclass(thing, Exception):
        return {"exception": True}
    parameters = inspect.signature(thing).parameters.values()
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return {
        "positional": in_order(one.name for one in named if one.kind != one.KEYWORD_ONLY),
        "keywords": [one.name for one in named if one.kind != one.POSITIONAL_ONLY],
        "defaults": {one.name: _constant(one.default) for one in named if one.default is not one.empty},
        "required": [one.name for one in named if one.default is one.empty],
    }


def _constant(value):
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)


def installation(project):
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    documented = _variables("README.md", "docs/**/*.md")
    read = _variables("perf_history/**/*.py", "perf_history/**/*.jinja", "ops/**/*.py", "ci/*.sh", ".github/**/*.yml")
    return {
        "programs": list(package["scripts"]),
        "extras": list(package["optional-dependencies"]),
        "scripts": sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("ci/*.sh")),
        "variables": sorted(documented & read),
    }


def _variables(*patterns):
    return {name for pattern in patterns for path in ROOT.glob(pattern) for name in VARIABLE.findall(path.read_text())}
