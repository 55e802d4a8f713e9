"""Reads what a project's `command` has written."""

from dataclasses import replace
from pathlib import Path

from perf_history.formats import registry
from perf_history.formats.finding import find_inputs
from perf_history.formats.source import BadInputError, ReadLog
from perf_history.model.measurement import Measurement
from perf_history.model.sheet import SheetOptions
from perf_history.store import tables
from perf_history.system.errors import UserError


def read_command_results(path: Path, sheet: SheetOptions) -> list[Measurement]:
    """`path` is a file, or a folder such as `perf_report` fills."""
    log, sheet = ReadLog(), replace(sheet, stands_alone=True)
    rows: list[Measurement] = []
    for found in find_inputs([path], store=path.parent):
        for file in [found] if isinstance(found, Path) else found.files:
            try:
                rows += map(Measurement.from_columns, tables.records(registry.read_file(file, log, None, sheet)[1]))
            except BadInputError as error:
                log.problem(file, error)
    if log.problems or not rows:
        raise UserError(" ".join(log.problems) or f"{path} holds no measurements.")
    return rows
