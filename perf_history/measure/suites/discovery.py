"""Finds the benchmarks of a suite as asv does, except that one broken module does not hide the others."""

import contextlib
import functools
import importlib
import inspect
import itertools
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner.benchmarks._base import _get_first_attr
from asv_runner.discovery import _get_benchmark

from perf_history.measure.suites.catalog import Benchmark, Catalog, CatalogCase
from perf_history.measure.suites.kernel import KernelSuite
from perf_history.measure.suites.version import suite_version
from perf_history.measure.suites.workload import workload_of
from perf_history.model.case import CaseId, params_from_reprs

_LONGEST_REASON = 2000
_TOOL_PACKAGES = ("perf_history", "asv_runner", "importlib")


def import_suite(suite_folder: Path) -> tuple[list[ModuleType], dict[str, str]]:
    """The suite's modules, and why each of the others could not be imported."""
    modules, problems, pending = [], {}, [suite_folder.name]
    while pending:
        name = pending.pop(0)
        try:
            module = importlib.import_module(name)
        except BaseException as error:
            problems[name.partition(".")[2]] = f"importing {name} failed: {describe_error(error)}"
            continue
        modules.append(module)
        pending += [child.name for child in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")]
    return modules, problems


def make_catalog(modules: list[ModuleType], import_problems: dict[str, str]) -> Catalog:
    catalog = Catalog(problems=dict(import_problems))
    for location in itertools.chain.from_iterable(map(_candidates, modules)):
        try:
            if runnable := load_benchmark(location):
                catalog.cases.update({case.id: case for case in _cases(location, runnable)})
        except Exception as error:
            name = ".".join(location).partition(".")[2]
            catalog.problems[name] = f"reading {name} failed: {describe_error(error)}"
    return catalog


def compute_versions(modules: list[ModuleType]) -> None:
    """asv_runner asks a kernel suite for its version whenever it loads a case."""
    for module in modules:
        for value in vars(module).values():
            if inspect.isclass(value) and issubclass(value, KernelSuite):
                suite_version(value)


def load_benchmark(location: tuple[str, ...]) -> Any:
    """asv_runner's object for a function, on a fresh instance of its class; None if it is no benchmark."""
    module = sys.modules[location[0]]
    owner = getattr(module, location[1]) if len(location) == 3 else None
    return _get_benchmark(location[-1], module, owner, getattr(owner or module, location[-1]))


@contextlib.contextmanager
def kept_benchmark(location: tuple[str, ...]) -> Iterator[Any]:
    """For a kernel suite, whose cases take less time than loading does. Each case gets it without any attributes."""
    runnable = _load_once(location)
    if vars(kernel_suite_of(runnable)):  # its `__init__` has made some, which a case might change
        runnable = load_benchmark(location)
    try:
        yield runnable
    finally:
        vars(kernel_suite_of(runnable)).clear()


_load_once = functools.cache(load_benchmark)


def kernel_suite_of(runnable: Any) -> KernelSuite | None:
    is_kernel = getattr(runnable.func, "__func__", None) is KernelSuite.track_latency
    return runnable.func.__self__ if is_kernel else None


def describe_error(error: BaseException) -> str:
    """The exception and the last line of the project's or the suite's code that it passed through."""
    text = traceback.format_exception_only(error)[-1].strip()[:_LONGEST_REASON]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not str(frame.f_globals.get("__name__")).startswith(_TOOL_PACKAGES):
            return f"{text} ({Path(frame.f_code.co_filename).name}:{line})"
    return text


def _candidates(module: ModuleType) -> Iterator[tuple[str, ...]]:
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield module.__name__, name
        elif inspect.isclass(value) and not inspect.isabstract(value):
            for member, _ in inspect.getmembers(value, lambda item: inspect.isfunction(item) or inspect.ismethod(item)):
                yield module.__name__, name, member


def _cases(location: tuple[str, ...], runnable: Any) -> Iterator[CatalogCase]:
    suite = kernel_suite_of(runnable)
    rounds = None if suite else _get_first_attr(runnable._attr_sources, "rounds", None)
    workload = workload_of(location, runnable.func, is_kernel=suite is not None)
    names_its_version = _get_first_attr(runnable._attr_sources, "version", None) is not None and not suite
    benchmark = Benchmark(
        location=location,
        description=_description(runnable),
        is_kernel=suite is not None,
        rounds=None if rounds is None else max(1, int(rounds)),
        jsonl_identity=dict(suite.jsonl) if suite and suite.jsonl else None,
        workload_version=None if names_its_version else workload.version,
        outline=workload.outline,
    )
    combinations = zip(itertools.product(*runnable.params), itertools.product(*runnable._params), strict=True)
    for index, (reprs, values) in enumerate(combinations):
        skip_reason = "the suite skips these parameters" if values in runnable._skip_tuples else None
        if suite and not skip_reason:
            skip_reason = suite.skip_reason(**suite.named(values))
        case = CaseId(benchmark.name, params_from_reprs(runnable.param_names, reprs))
        yield CatalogCase(case, benchmark, index, skip_reason)


def _description(runnable: Any) -> dict[str, Any]:
    plain = (str, int, float, list, dict, bool)
    return {name: value for name, value in vars(runnable).items() if isinstance(value, plain) and name[0] != "_"}
