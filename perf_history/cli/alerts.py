"""The commands that read the history: `alerts`, `accept` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from perf_history.cli import output
from perf_history.cli.options import (
    Config,
    Json,
    Machine,
    Markdown,
    MinDelta,
    Select,
    StoreFolder,
    Threshold,
    call_project,
)
from perf_history.model.selection import Selection
from perf_history.settings import Options
from perf_history.system.text import printable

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
    every_case: Annotated[bool, typer.Option("--all", help="Show every case, and settled alerts too.")] = False,
) -> None:
    """List the changes in the history, one alert per commit range and direction."""
    result = call_project("alerts", locals())
    if not as_json:
        output.print_alerts([alert for alert in result.alerts if every_case or alert.is_active], every_case)
    output.finish(result, as_json, result.overview(every_case), markdown=markdown)


@app.command()
def accept(
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why the change is intended.")],
    alert_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="As `alerts` shows it, or its first digits.")
    ] = None,
    before: Annotated[
        str | None, typer.Option("--before", metavar="COMMIT", help="Accept every open alert before this commit.")
    ] = None,
    config: Config = None,
    store: StoreFolder = None,
    machine: Machine = None,
    select: Select = None,
    threshold: Threshold = None,
    min_delta_us: MinDelta = None,
) -> None:
    """Record in perf-triage.toml that an alert's change is intended."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.accept import accept

    project = Workspace.open(config, store).with_options(
        Options.checked(threshold=threshold, min_delta_us=min_delta_us)
    )
    result = accept(project, Selection(select), machine, alert_ids or [], reason, before)
    print("\n".join(map(printable, result.lines)))
    raise typer.Exit(result.exit_code)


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
    as_json: Json = False,
) -> None:
    """Build the site of trends and alerts, and print the path of its index.html."""
    output.finish(call_project("report", locals()), as_json)
