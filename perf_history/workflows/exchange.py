"""Outside formats in and out."""

from pathlib import Path

import pandas as pd

from perf_history.errors import UserError
from perf_history.formats import registry
from perf_history.formats.source import BadInputError, Findings
from perf_history.store import tables


def read_result_file(path: Path) -> pd.DataFrame:
    """A file in any known format, as `Store.read` would give it. Commit, machine and env are "" where unstated."""
    findings = Findings()
    try:
        _, rows = registry.read_file(path, findings)
    except BadInputError as error:
        findings.problem(path, error)
    if findings.problems:
        raise UserError("\n".join(findings.problems))
    frame = tables.to_frame(rows, [*tables.COLUMNS, tables.BANDWIDTH])
    blanks = {name: frame[name].fillna("") for name in ("run_id", "commit", "machine", "env")}
    return frame.assign(**blanks, origin="import", full_suite=False)
