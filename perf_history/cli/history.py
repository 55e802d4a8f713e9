"""The commands that read the history: `alerts`, `accept` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from perf_history.cli.options import Config, Json, Machine, Markdown, MinDelta, Select, StoreFolder, Threshold

app = typer.Typer()


@app.command()
def alerts(
    config: Config = None,
    store: StoreFolder = None,
    machine: Machine = None,
    select: Select = None,
    threshold: Threshold = None,
    min_delta_us: MinDelta = None,
    as_json: Json = False,
    markdown: Markdown = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 on an open alert that is not 'faster'.")] = False,
    show_all: Annotated[bool, typer.Option("--all", help="Show every case, and settled alerts too.")] = False,
) -> None:
    """List the changes in the history, one alert per commit range and direction."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.alerts import Query, list_alerts

    project, query = Workspace.open(config, store), Query(select, machine, threshold, min_delta_us)
    raise typer.Exit(list_alerts(project, query, as_json=as_json, markdown=markdown, check=check, show_all=show_all))


@app.command()
def accept(
    alert_id: Annotated[str, typer.Argument(metavar="ID", help="As `alerts` shows it, or its first digits.")],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why the change is intended.")],
    config: Config = None,
    store: StoreFolder = None,
    machine: Machine = None,
    select: Select = None,
    threshold: Threshold = None,
    min_delta_us: MinDelta = None,
) -> None:
    """Record in perf-triage.toml that an alert's change is intended."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.alerts import Query, accept_alert

    query = Query(select, machine, threshold, min_delta_us)
    raise typer.Exit(accept_alert(Workspace.open(config, store), query, alert_id, reason))


@app.command()
def report(
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Default: .perf-history/site beside the configuration.")
    ] = None,
    config: Config = None,
    store: StoreFolder = None,
    machine: Machine = None,
    select: Select = None,
    threshold: Threshold = None,
    min_delta_us: MinDelta = None,
) -> None:
    """Build the site of trends and alerts, and print the path of its index.html."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.alerts import Query, build_report

    query = Query(select, machine, threshold, min_delta_us)
    raise typer.Exit(build_report(Workspace.open(config, store), query, out))
