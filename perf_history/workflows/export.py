"""`export`: stored rows into an outside format."""

import io
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from perf_history.formats.asv import writing as asv
from perf_history.formats.registry import WRITERS
from perf_history.formats.source import ReadLog
from perf_history.model.selection import Selection
from perf_history.project.asv_results import write_results
from perf_history.project.commits import name_commit
from perf_history.project.workspace import Workspace
from perf_history.store import tables
from perf_history.store.tables import rows_of_cases
from perf_history.system import atomic
from perf_history.system.errors import UserError, suggestion

FORMATS = (*WRITERS, "asv")


@dataclass(frozen=True)
class ExportResult:
    format: str
    out: str | None
    rows_selected: int
    rows_written: int
    problems: list[str]


def export_rows(
    project: Workspace,
    format_name: str | None,
    out: Path | None,
    commits: Sequence[str],
    machine: str | None,
    selection: Selection,
    stream: BinaryIO | None = None,
) -> ExportResult:
    """Writes to `out`, or else to `stream`. With no format given, the suffix of `out` decides."""
    format_name = _chosen_format(format_name, out)
    log = ReadLog(project.asv_results.pull())
    rows = _selected(project, commits, machine, selection)
    written = len(rows)
    if format_name in WRITERS:
        target = out and (out.resolve() if out.is_file() else out)
        with atomic.writing(target) if target else nullcontext(stream or io.BytesIO()) as file:
            text = io.TextIOWrapper(file, encoding="utf-8", newline="")
            WRITERS[format_name](tables.in_history_order(rows), text)
            text.detach()
    elif out is None:
        raise UserError("asv's format is a folder. Name one with --out.")
    else:
        with asv.locked(out):
            written = write_results(out, rows, log)
    return ExportResult(
        format_name, str(out) if out else None, len(rows), written, [*log.problems, *project.store.problems]
    )


def _chosen_format(name: str | None, out: Path | None) -> str:
    chosen = (name or (out.suffix.removeprefix(".") if out else "csv")).lower()
    if chosen not in FORMATS:
        if name:
            raise UserError(f"There is no format {name!r}. {suggestion(chosen, FORMATS)}")
        raise UserError(f"The name {out} shows no format. Give --format, one of {', '.join(FORMATS)}.")
    if out and out.exists() and out.is_dir() != (chosen == "asv"):
        raise UserError(f"{out} is {'a' if out.is_dir() else 'no'} folder, so {chosen} cannot be written there.")
    return chosen


def _selected(project: Workspace, commits: Sequence[str], machine: str | None, selection: Selection) -> pa.Table:
    store = project.store
    if not store.folder.is_dir():
        raise UserError(f"There is no store at {store.folder}.")
    hashes = {name_commit(project, name): name for name in commits}
    rows = store.table(commits=list(hashes) or None)
    if missing := hashes.keys() - tables.distinct(rows["commit"]):
        raise UserError("\n".join([*store.problems, f"The store holds nothing of commit {hashes[min(missing)]}."]))
    if not len(rows):
        raise UserError("\n".join([*store.problems, f"The store at {store.folder} holds nothing to export."]))
    if machine is not None:
        if machine not in (machines := tables.distinct(rows["machine"])):
            raise UserError(f"Nothing selected was measured on {machine!r}. {suggestion(machine, machines)}")
        rows = rows.filter(tables.is_among(rows["machine"], [machine]))
    return rows if selection.selects_everything else rows_of_cases(rows, selection.choose)
