"""`bench` and `run`."""

from typing import Annotated

import typer

from perf_history.cli import options, output

app = typer.Typer()


@app.command()
def bench(
    select: options.Select = None,
    list_only: Annotated[bool, typer.Option("--list", help="Name the cases and time nothing.")] = False,
    rounds: Annotated[int, typer.Option(help="Fresh processes to measure each case in.")] = 1,
    config: options.Config = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Time the working tree. Stores nothing."""
    result = options.call_project("bench", locals())
    for problem in result.problems:
        output.note(problem)
    output.finish(result, as_json)


@app.command()
def run(
    revisions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[REVS]...", help="Commits or ranges A..B. Default: those since the last one measured."),
    ] = None,
    select: options.Select = None,
    force: Annotated[bool, typer.Option("--force", help="Measure again what is already measured.")] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Measure failed and wrong cases again.")] = False,
    rounds: Annotated[int | None, typer.Option(help="Fresh processes to measure each case in.")] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Measure only the share of the I-th of N jobs, from 1.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the commits over this Ray cluster.")
    ] = None,
    ray_label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Use only the Ray nodes that have this label.")
    ] = None,
    config: options.Config = None,
    store: options.StoreFolder = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Measure commits, store the results and print new alerts."""
    result = options.call_project("run", locals())
    for problem in result.problems:
        output.note(problem)
    output.finish(result, as_json)
