"""What `import`, `export` and `compare` share in dealing with outside results."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from perf_history.formats import registry
from perf_history.formats.source import BadInputError, ReadLog
from perf_history.model.case import CaseId
from perf_history.project.workspace import Workspace
from perf_history.store import tables
from perf_history.system.errors import UserError


def read_result_file(path: Path) -> pd.DataFrame:
    """A file in any known format, as `Store.read` would give it. Commit, machine and env are "" where unstated."""
    log = ReadLog()
    try:
        _, rows = registry.read_file(path, log)
    except BadInputError as error:
        log.problem(path, error)
    if log.problems:
        raise UserError("\n".join(log.problems))
    frame = tables.to_frame(rows, tables.FRAME_COLUMNS)
    blanks = {name: frame[name].fillna("") for name in ("run_id", "commit", "env")}
    blanks["machine"] = frame["machine"].fillna(log.likely_machine or "")
    return frame.assign(**blanks, origin="import", full_suite=False)


def name_commit(project: Workspace, name: str) -> str:
    """The store's name for a revision. Results may come from a history that git does not have here."""
    stored = project.store.commits()
    if name in stored:
        return name
    repository = project.repository_if_any()
    if repository and (commit := repository.find(name)):
        return commit.hash
    if re.fullmatch(r"[0-9a-fA-F]{4,64}", name):
        fitting = [commit for commit in stored if commit.startswith(name.lower())]
        if len(fitting) > 1:
            raise UserError(f"{name} fits several commits: {', '.join(sorted(fitting))}. Give more digits.")
        return fitting[0] if fitting else name.lower()
    if repository and project.takes_in_asv_results:
        # In the project's own repository, an unknown name is a slip, and this raises.
        return repository.resolve(name).hash
    if re.match(r"HEAD\b|@", name):
        raise UserError(f"No git repository here knows {name}. Give the commit's hash.")
    return name


def rows_of_cases(rows: pa.Table, choose: Callable[[Iterable[CaseId]], list[CaseId]]) -> pa.Table:
    """The rows of those cases that `choose` picks from all."""
    cases = pd.MultiIndex.from_frame(tables.to_frame(rows, CaseId._fields, categorical=True))
    chosen = choose(CaseId(*case) for case in cases.unique())
    return rows.filter(cases.isin(chosen)) if chosen else rows.slice(0, 0)
