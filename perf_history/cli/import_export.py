"""`import`, `export` and `sync`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from perf_history.cli.options import Config, Encoding, Json, Machine, Select, StoreFolder
from perf_history.cli.output import note, print_json
from perf_history.model.selection import Selection
from perf_history.system.errors import ExitCode, UserError
from perf_history.system.text import count, printable

app = typer.Typer()


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Result files, or folders of them.")],
    commit: Annotated[
        str | None, typer.Option("--commit", metavar="REV", help="The commit, for files that do not name one.")
    ] = None,
    machine: Annotated[
        str | None, typer.Option("--machine", metavar="NAME", help="The machine, for files that do not name one.")
    ] = None,
    select: Select = None,
    encoding: Encoding = None,
    config: Config = None,
    store: StoreFolder = None,
    as_json: Json = False,
) -> None:
    """Add results from asv, JSONL, pytest-benchmark, Google Benchmark, nvbench or CSV to the store."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.import_ import import_paths

    result = import_paths(Workspace.open(config, store), paths, commit, machine, Selection(select), encoding)
    _finish([*result.notes, *result.problems], asdict(result) if as_json else str(result), bool(result.problems))


@app.command()
def export(
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="csv|jsonl|asv", help="Default: by the suffix of --out, or csv on stdout."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="PATH", help="A file; for asv, a folder. Default: stdout.")
    ] = None,
    commits: Annotated[
        list[str] | None, typer.Option("--commit", metavar="REV", help="Only this commit. May be repeated.")
    ] = None,
    machine: Machine = None,
    select: Select = None,
    config: Config = None,
    store: StoreFolder = None,
    as_json: Json = False,
) -> None:
    """Write stored results as CSV, TileKernels-style JSONL or an asv results folder."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.export import export_rows

    out = None if out == Path("-") else out
    if as_json and out is None:
        raise UserError("--json prints a summary where the export would go. Give --out too, or use --format jsonl.")
    result = export_rows(
        Workspace.open(config, store),
        format_name,
        out,
        commits or [],
        machine,
        Selection(select),
        None if out else sys.stdout.buffer,
    )
    summary = f"Exported {count(result.rows_written, 'row')} to {out}."
    if result.rows_written < result.rows_selected:
        summary += f" {result.rows_selected:,} were selected; asv holds one per case and commit."
    _finish(result.problems, asdict(result) if as_json else summary if out else None, bool(result.problems))


@app.command()
def sync(
    remote: Annotated[str, typer.Argument(metavar="REMOTE", help="A git remote's name, a URL or a repository's path.")],
    branch: Annotated[
        str, typer.Option("--branch", metavar="NAME", help="The branch that holds the store.")
    ] = "perf-history-data",
    fetch_only: Annotated[bool, typer.Option("--fetch-only", help="Push nothing; needs no write access.")] = False,
    config: Config = None,
    store: StoreFolder = None,
    as_json: Json = False,
) -> None:
    """Share the store through a git branch: fetch the files that it lacks, and push those that the branch lacks."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows.sync import summary, sync_store

    result = sync_store(Workspace.open(config, store), remote, branch, fetch_only=fetch_only)
    _finish([*result.notes, *result.problems], asdict(result) if as_json else summary(result), bool(result.problems))


def _finish(messages: list[str], output: dict[str, object] | str | None, incomplete: bool) -> None:
    for message in messages:
        note(message)
    if isinstance(output, dict):
        print_json(output)
    elif output:
        print(printable(output))
    raise typer.Exit(ExitCode.INCOMPLETE if incomplete else ExitCode.OK)
