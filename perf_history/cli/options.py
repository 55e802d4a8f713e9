"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

from perf_history.settings import parse_threshold
from perf_history.system.errors import UserError


def _threshold(text: str) -> float:
    try:
        return parse_threshold(text)
    except UserError as error:
        raise typer.BadParameter(str(error)) from None


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number.")
    return value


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
        min=1,
        metavar="N",
        help="Use only the first N visible cards. Default: all. A benchmark that spans cards needs 1, "
        "which hides none from it.",
    ),
]
Wait = Annotated[
    float | None,
    typer.Option(
        "--wait",
        min=0,
        callback=finite,
        metavar="SECONDS",
        help="The longest wait for a busy or throttling card. Default: 120.",
    ),
]
Select = Annotated[
    str | None,
    typer.Option("-K", metavar="EXPR", help="Select cases, as in 'gate_fwd and hidden=4096 and not num_tokens=512'."),
]
Threshold = Annotated[
    float | None,
    typer.Option("--threshold", parser=_threshold, metavar="0.05|5%", help="The smallest change that counts."),
]
MinDelta = Annotated[
    float | None,
    typer.Option("--min-delta-us", min=0, callback=finite, help="The smallest change in a time that counts."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Markdown = Annotated[Path | None, typer.Option("--markdown", metavar="FILE", help="Also write a Markdown report.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show what the benchmarks print, on stderr.")]
