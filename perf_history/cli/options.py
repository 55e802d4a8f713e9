"""The application, and the options that several of its commands share."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, Typer

import perf_history
from perf_history.cli.output import showing_progress
from perf_history.model.metrics import METRIC_NAMES
from perf_history.system.errors import UserError

Command = Callable[..., None]

PLACES = ("config", "store")
LIMITS = ("select", "threshold", "min_delta_us")
MEASURING = ("device", "machine", "cards", "wait", "verbose", "python")
VERDICTS = ("strict", "fail_on", "every_case", "markdown", "junit")
SHEET = ("name", "value", "axes", "unit")
_NO_KEYWORDS = ("shared", *PLACES, "as_json", "every_case", "markdown", "junit")

_SELECT_HELP = "Select cases, as in 'gate_fwd and hidden=4096 and not num_tokens=512'."
_CARDS_HELP = (
    "Use only the first N visible cards. Default: all. A benchmark that spans cards needs 1, which hides none from it."
)
_SHARED: dict[str, tuple[Any, Any]] = {
    "config": (Path, Option(metavar="FILE", help="asv's configuration file.")),
    "store": (Path, Option(metavar="DIR", help="The store's folder.")),
    "branch": (str, Option("--branch", metavar="NAME", help="Only this branch. Default: each of asv's `branches`.")),
    "select": (str, Option("-K", metavar="EXPR", help=_SELECT_HELP)),
    "threshold": (str, Option("--threshold", metavar="0.05|5%", help="The smallest change that counts.")),
    "min_delta_us": (float, Option(help="The smallest change in a time that counts.")),
    "budget": (float, Option(metavar="SECONDS", help="Time for rounds after the fourth.")),
    "device": (str, Option(metavar="cpu|cuda|npu", help="What to time. Default: a card if there is one, else cpu.")),
    "machine": (str, Option(metavar="NAME", help="The machine's name in the store.")),
    "cards": (int, Option(metavar="N", help=_CARDS_HELP)),
    "wait": (float, Option(metavar="SECONDS", help="The longest wait for a busy or throttling card. Default: 120.")),
    "verbose": (
        bool,
        Option("--verbose", "-v", help="Show what the benchmarks print, on stderr. `bench` also lists kernels."),
    ),
    "python": (str, Option("--python", metavar="PROGRAM", help="Measure with this Python and its packages.")),
    "base_python": (str, Option(metavar="PROGRAM", help="The Python of the base.")),
    "head_python": (str, Option(metavar="PROGRAM", help="The Python of the head.")),
    "env": (str, Option("--env", metavar="NAME", help="The environment's name in the store.")),
    "strict": (bool, Option("--strict", help="Fail on undecided cases too.")),
    "fail_on": (list[str], Option(metavar="|".join(METRIC_NAMES), help="Also fail on a clear rise in this.")),
    "every_case": (bool, Option("--all", help="List unchanged cases too.")),
    "markdown": (Path, Option(metavar="FILE", help="Also write a Markdown report.")),
    "junit": (Path, Option(metavar="FILE", help="Also write a JUnit report.")),
    "encoding": (str, Option(metavar="NAME", help="That of the files, such as gbk. Default: a guess.")),
    "name": (str, Option("--name", metavar="COLUMN", help="The column of a sheet that names the benchmark.")),
    "value": (str, Option("--value", metavar="A,B", help="The measured column, or one for each implementation.")),
    "axes": (str, Option("--axes", metavar="A,B", help="The columns that tell a benchmark's cases apart.")),
    "unit": (str, Option("--unit", metavar="UNIT", help="That of the values, such as ms or GB/s.")),
    "as_json": (bool, Option("--json", help="Print one JSON document.")),
}

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"perf-history {perf_history.__version__}")
        raise Exit


@app.callback()
def _before_any(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Tracks the performance of a project's commits, and judges changes to it."""


def command(*names: str) -> Callable[[Command], Command]:
    """Registers a command, with these shared options after its own. They arrive in its `**shared`."""

    def register(function: Any) -> Any:
        *own, _ = inspect.signature(function).parameters.values()
        for name, (kind, option) in zip(names, map(_SHARED.__getitem__, names), strict=True):
            declared = {"annotation": Annotated[kind, option], "default": False if kind is bool else None}
            own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **declared))
        function.__signature__ = inspect.Signature(own)
        return app.command(function.__name__.removesuffix("_"))(function)

    return register


def call_project(method: str, parameters: Mapping[str, Any]) -> Any:
    """Apart from those that shape the output, the parameters of a command are the keywords of its method."""
    given = {**parameters, **parameters["shared"]}
    keywords = {name: value for name, value in given.items() if name not in _NO_KEYWORDS and value is not None}
    # Before minutes of measuring, not after.
    for path in filter(None, map(given.get, ("markdown", "junit"))):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file for the report.")
        path.parent.mkdir(parents=True, exist_ok=True)
    function = getattr(perf_history.Project(given["config"], given.get("store")), method)
    with showing_progress() as progress:
        return function(**keywords, **({"progress": progress} if "verbose" in given else {}))


def open_workspace(shared: Mapping[str, Any]) -> Any:
    from perf_history.project.workspace import Workspace
    from perf_history.settings import Options

    return Workspace.open(shared["config"], shared["store"]).with_options(Options.checked(**shared))
