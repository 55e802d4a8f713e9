"""`import`, `export` and `sync`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from perf_history.cli.options import PLACES, SHEET, command, open_workspace
from perf_history.cli.output import note, print_json
from perf_history.model.selection import Selection
from perf_history.model.sheet import SheetOptions
from perf_history.system.errors import ExitCode, UserError
from perf_history.system.text import count, printable


@command("select", "encoding", *SHEET, *PLACES, "as_json")
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Result files, or folders of them.")],
    commit: Annotated[
        str | None, typer.Option("--commit", metavar="REV", help="The commit, for files that do not name one.")
    ] = None,
    machine: Annotated[
        str | None, typer.Option("--machine", metavar="NAME", help="The machine, for files that do not name one.")
    ] = None,
    **shared: Any,
) -> None:
    """Add results from asv, JSONL, pytest-benchmark, Google Benchmark, nvbench or CSV to the store."""
    from perf_history.workflows.import_ import import_paths

    selection, sheet = Selection(shared["select"]), SheetOptions.checked(*(shared[name] for name in SHEET))
    result = import_paths(open_workspace(shared), paths, commit, machine, selection, shared["encoding"], sheet)
    _finish(result, shared, str(result))


@command("machine", "select", *PLACES, "as_json")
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
    **shared: Any,
) -> None:
    """Write stored results as CSV, TileKernels-style JSONL or an asv results folder."""
    from perf_history.workflows.export import export_rows

    out = None if out == Path("-") else out
    if shared["as_json"] and out is None:
        raise UserError("--json prints a summary where the export would go. Give --out too, or use --format jsonl.")
    selection, stream = Selection(shared["select"]), None if out else sys.stdout.buffer
    result = export_rows(open_workspace(shared), format_name, out, commits or [], shared["machine"], selection, stream)
    summary = f"Exported {count(result.rows_written, 'row')} to {out}."
    if result.rows_written < result.rows_selected:
        summary += f" {result.rows_selected:,} were selected; asv holds one per case and commit."
    _finish(result, shared, summary if out else None)


@command(*PLACES, "as_json")
def sync(
    remote: Annotated[str, typer.Argument(metavar="REMOTE", help="A git remote's name, a URL or a repository's path.")],
    branch: Annotated[
        str, typer.Option("--branch", metavar="NAME", help="The branch that holds the store.")
    ] = "perf-history-data",
    fetch_only: Annotated[bool, typer.Option("--fetch-only", help="Push nothing; needs no write access.")] = False,
    **shared: Any,
) -> None:
    """Share the store through a git branch: fetch the files that it lacks, and push those that the branch lacks."""
    from perf_history.workflows.sync import summary, sync_store

    result = sync_store(open_workspace(shared), remote, branch, fetch_only=fetch_only)
    _finish(result, shared, summary(result))


def _finish(result: Any, shared: dict[str, Any], summary: str | None) -> None:
    for message in (*getattr(result, "notes", ()), *result.problems):
        note(message)
    if shared["as_json"]:
        print_json(asdict(result))
    elif summary:
        print(printable(summary))
    raise typer.Exit(ExitCode.INCOMPLETE if result.problems else ExitCode.OK)
