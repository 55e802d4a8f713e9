"""`init`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from perf_history.cli.options import command
from perf_history.cli.output import note, print_json
from perf_history.settings import nearest_config
from perf_history.system.text import printable


@command("as_json")
def init(
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="asv's configuration file, to use or to create.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--source", metavar="URL", help="Where workflows get perf-history. Default: where this copy came from."
        ),
    ] = None,
    no_workflows: Annotated[bool, typer.Option("--no-workflows", help="Write nothing under .github.")] = False,
    **shared: Any,
) -> None:
    """Set up this project: a configuration, an example kernel suite and GitHub workflows. Overwrites nothing."""
    from perf_history.workflows.init import start_project

    result = start_project(config, source, workflows=not no_workflows)
    if shared["as_json"]:
        print_json(asdict(result))
    else:
        for line in [*(f"created  {path}" for path in result.created), *(f"kept     {path}" for path in result.kept)]:
            print(printable(line))
        option = [] if nearest_config(Path.cwd()) == Path(result.config).resolve() else ["--config", result.config]
        print(printable(f"Next: {shlex.join(['perf-history', 'bench', *option])}"), flush=True)
    for message in result.notes:
        note(message)
