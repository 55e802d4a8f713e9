"""`bench` and `run`."""

from typing import Annotated, Any

import typer

from perf_history.cli import output
from perf_history.cli.options import LIMITS, MEASURING, PLACES, call_project, command

_Peers = Annotated[bool, typer.Option("--peers/--no-peers", help="Also time the peers that the cases declare.")]


@command(*LIMITS, "strict", "config", *MEASURING, "as_json")
def bench(
    list_only: Annotated[bool, typer.Option("--list", help="Name the cases and time nothing.")] = False,
    rounds: Annotated[int | None, typer.Option(help="Fresh processes to measure each case in.")] = None,
    save: Annotated[str | None, typer.Option(metavar="FILE", help="Write or refresh this JSONL baseline.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="FILE", help="Judge the times against this file.")] = None,
    peers: _Peers = True,
    **shared: Any,
) -> None:
    """Time the working tree. Stores nothing."""
    result = call_project("bench", locals())
    for problem in result.problems:
        output.note(problem)
    output.finish(result, shared, result.to_text(with_kernels=shared["verbose"]))


@command(*LIMITS, *PLACES, "branch", *MEASURING, "env", "as_json")
def run(
    revisions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[REVS]...", help="Commits or ranges A..B. Default: those since the last one measured."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Measure again what is already measured.")] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Measure failed and wrong cases again.")] = False,
    peers: _Peers = True,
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
    **shared: Any,
) -> None:
    """Measure commits, store the results and print new alerts."""
    result = call_project("run", locals())
    for problem in result.problems:
        output.note(problem)
    output.finish(result, shared)
