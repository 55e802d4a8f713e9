"""Options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import perf_history
from perf_history.cli.output import showing_progress
from perf_history.system.errors import UserError

_NO_KEYWORDS = ("config", "store", "as_json", "every_case", "markdown", "junit")

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="asv's configuration file.")]
StoreFolder = Annotated[Path | None, typer.Option("--store", metavar="DIR", help="The store's folder.")]
Machine = Annotated[str | None, typer.Option("--machine", metavar="NAME", help="The machine's name in the store.")]
DeviceKind = Annotated[
    str | None,
    typer.Option("--device", metavar="cpu|cuda|npu", help="What to time. Default: a card if there is one, else cpu."),
]
MostCards = Annotated[
    int | None,
    typer.Option(
        "--cards",
        metavar="N",
        help="Use only the first N visible cards. Default: all. A benchmark that spans cards needs 1, "
        "which hides none from it.",
    ),
]
Wait = Annotated[
    float | None,
    typer.Option(
        "--wait",
        metavar="SECONDS",
        help="The longest wait for a busy or throttling card. Default: 120.",
    ),
]
Select = Annotated[
    str | None,
    typer.Option("-K", metavar="EXPR", help="Select cases, as in 'gate_fwd and hidden=4096 and not num_tokens=512'."),
]
Threshold = Annotated[
    str | None,
    typer.Option("--threshold", metavar="0.05|5%", help="The smallest change that counts."),
]
MinDelta = Annotated[
    float | None,
    typer.Option("--min-delta-us", help="The smallest change in a time that counts."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Markdown = Annotated[Path | None, typer.Option("--markdown", metavar="FILE", help="Also write a Markdown report.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show what the benchmarks print, on stderr.")]


Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="That of the files, such as gbk. Default: a guess.")
]


def call_project(method: str, given: Mapping[str, Any]) -> Any:
    """Apart from those that shape the output, the parameters of a command are the keywords of its method."""
    keywords = {name: value for name, value in given.items() if name not in _NO_KEYWORDS and value is not None}
    # Before minutes of measuring, not after.
    for path in filter(None, map(given.get, ("markdown", "junit"))):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file for the report.")
        path.parent.mkdir(parents=True, exist_ok=True)
    function = getattr(perf_history.Project(given["config"], given.get("store")), method)
    with showing_progress() as progress:
        return function(**keywords, **({"progress": progress} if "verbose" in given else {}))
