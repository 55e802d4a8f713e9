"""`gate`, `compare` and `bisect`."""

from pathlib import Path
from typing import Annotated

import typer

from perf_history.cli import options, output
from perf_history.model.metrics import METRIC_NAMES

app = typer.Typer()


Strict = Annotated[bool, typer.Option("--strict", help="Fail on undecided cases too.")]
FailOn = Annotated[
    list[str] | None,
    typer.Option("--fail-on", metavar="|".join(METRIC_NAMES), help="Also fail on a clear rise in this."),
]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write a JUnit report.")]
Budget = Annotated[float | None, typer.Option("--budget", metavar="SECONDS", help="Time for rounds after the fourth.")]
EveryCase = Annotated[bool, typer.Option("--all", help="List unchanged cases too.")]


@app.command()
def gate(
    base: Annotated[str | None, typer.Argument(metavar="BASE", help="The branch that the change is for.")] = None,
    head: Annotated[str | None, typer.Argument(metavar="[HEAD]", help="Default: the working tree.")] = None,
    select: options.Select = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    budget: Budget = None,
    strict: Strict = False,
    fail_on: FailOn = None,
    accept_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A pull request's text, to read Perf-Accept lines from.")
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Measure BASE (default: HEAD) against itself, and report the noise.")
    ] = False,
    config: options.Config = None,
    store: options.StoreFolder = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    every_case: EveryCase = False,
    as_json: options.Json = False,
    markdown: options.Markdown = None,
    junit: Junit = None,
) -> None:
    """Measure a change against its merge base, and fail if it is slower."""
    result = options.call_project("gate", locals())
    output.finish(result, as_json, result.to_text(every_case), markdown=markdown, junit=junit)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A stored commit, or a result file.")],
    b: Annotated[
        str | None, typer.Argument(metavar="[B]", help="The same. Default: A, for two machines or environments.")
    ] = None,
    select: options.Select = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    strict: Strict = False,
    fail_on: FailOn = None,
    machine: Annotated[
        list[str] | None, typer.Option("--machine", metavar="NAME", help="Once for both sides, or twice for A and B.")
    ] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME", help="The environment; likewise.")] = None,
    encoding: options.Encoding = None,
    device: options.DeviceKind = None,
    config: options.Config = None,
    store: options.StoreFolder = None,
    every_case: EveryCase = False,
    as_json: options.Json = False,
    markdown: options.Markdown = None,
    junit: Junit = None,
) -> None:
    """Judge B against A from stored results or files. Measures nothing."""
    result = options.call_project("compare", locals())
    output.finish(result, as_json, result.to_text(every_case), markdown=markdown, junit=junit)


@app.command()
def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit from before the change.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A later commit that shows it.")],
    select: options.Select = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    budget: Budget = None,
    config: options.Config = None,
    store: options.StoreFolder = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Find the commit that caused a change."""
    output.finish(options.call_project("bisect", locals()), as_json)
