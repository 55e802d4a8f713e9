"""Adds outside rows to the store: completes them, and leaves out what is stored already."""

import hashlib
import json
import os
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from perf_history.formats.source import BadInputError
from perf_history.project.workspace import Workspace
from perf_history.store import tables
from perf_history.store.folder import Store
from perf_history.store.identity import IDENTITY_COLUMNS, unseen
from perf_history.store.schema import COMPACT_SCHEMA, new_run_id
from perf_history.system import atomic
from perf_history.system.git import Commit, Repository

# The env of a format that has no such thing: the one that our own runs use, so that both make one series.
DEFAULT_ENV = "host"
_ROWS_PER_FILE = 250_000
# Samples hardly compress, and git hosts refuse a file above 100 MB.
_SAMPLE_BYTES_PER_FILE = 30_000_000
_TIMESTAMP = COMPACT_SCHEMA.field("commit_date").type


class Importer:
    def __init__(self, project: Workspace) -> None:
        self._project = project
        self._pending: list[pa.Table] = []
        self._pending_by_commit: dict[str, list[pa.Table]] = {}
        self._pending_rows = self._pending_bytes = 0
        self._stored_commits = set(project.store.commits())
        self._clock = datetime.now(UTC)
        self.run_id = new_run_id()
        self.read = self.added = self.added_values = 0

    def fresh(self, rows: pa.Table, *, from_asv: bool) -> pa.Table:
        """Those that `add` would add, completed."""
        for column in ("commit", "machine"):
            if rows[column].null_count:
                raise BadInputError(f"it does not say which {column} was measured. Give one with --{column}")
        rows = self._completed(rows)
        return unseen(rows, self._known(tables.distinct(rows["commit"])), from_asv=from_asv)

    def add(self, rows: pa.Table, *, from_asv: bool) -> None:
        fresh = self.fresh(rows, from_asv=from_asv)
        self.read += len(rows)
        if len(fresh):
            self.added += len(fresh)
            self.added_values += len(fresh) - fresh["value"].null_count
            self._pending.append(fresh)
            for commit in tables.distinct(fresh["commit"]):
                self._pending_by_commit.setdefault(commit, []).append(fresh)
            self._pending_rows += len(fresh)
            self._pending_bytes += fresh["samples"].nbytes
        if self._pending_rows >= _ROWS_PER_FILE or self._pending_bytes >= _SAMPLE_BYTES_PER_FILE:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._project.store.add_table(tables.concatenate(self._pending), self.run_id)
            self._stored_commits.update(self._pending_by_commit)
            self._pending, self._pending_by_commit = [], {}
            self._pending_rows = self._pending_bytes = 0

    def _known(self, commits: list[str]) -> pa.Table:
        pending = {id(rows): rows for commit in commits for rows in self._pending_by_commit.get(commit, [])}
        known = [rows.select(IDENTITY_COLUMNS) for rows in pending.values()]
        if stored := [commit for commit in commits if commit in self._stored_commits]:
            known.append(self._project.store.table(IDENTITY_COLUMNS, stored))
        return tables.concatenate(known, IDENTITY_COLUMNS)

    @cached_property
    def _repository(self) -> Repository | None:
        return self._project.repository_if_any()

    def _completed(self, rows: pa.Table) -> pa.Table:
        names = tables.distinct(rows["commit"])
        found = _look_up(self._repository, names) if self._repository else {}
        # Where neither git nor the file has a date, the order of importing is all that orders the commits.
        arrival = {name: self._clock + timedelta(milliseconds=index) for index, name in enumerate(names)}
        self._clock += timedelta(milliseconds=len(names))
        commit = rows["commit"]
        subjects = tables.map_texts(commit, lambda name: found[name].subject if name in found else None)
        git_dates = tables.map_texts(commit, lambda name: found[name].date if name in found else None, _TIMESTAMP)
        dates = pc.coalesce(git_dates, rows["commit_date"])
        undated = pc.if_else(dates.is_null(), tables.map_texts(commit, arrival.get, _TIMESTAMP), None)
        columns = {
            "commit": tables.map_texts(commit, lambda name: found[name].hash if name in found else name),
            "commit_subject": tables.fill_texts(rows["commit_subject"], subjects),
            "commit_date": dates,
            "measured_at": pc.coalesce(rows["measured_at"], undated),
            "env": tables.fill_texts(rows["env"], tables.repeated(DEFAULT_ENV, len(rows))),
            "run_id": tables.fill_texts(rows["run_id"], tables.repeated(self.run_id, len(rows))),
            "origin": tables.repeated("import", len(rows)),
            "full_suite": pa.repeat(False, len(rows)),
        }
        for name, values in columns.items():
            rows = tables.with_column(rows, name, values)
        return rows


def _look_up(repository: Repository, names: list[str]) -> dict[str, Commit]:
    """The commits that git knows by these full or shortened hashes."""
    hashes = [name for name in names if re.fullmatch(r"[0-9a-fA-F]{4,64}", name)]
    answers = repository.text("cat-file", "--batch-check=%(objectname)", stdin="".join(f"{name}\n" for name in hashes))
    full_hashes = dict(zip(hashes, answers.splitlines(), strict=True))
    for name, answer in full_hashes.items():
        if answer.endswith(" ambiguous"):
            fitting = repository.known(repository.text("rev-parse", f"--disambiguate={name.lower()}").split())
            if len(fitting) > 1:
                raise BadInputError(f"{name} fits several commits: {', '.join(fitting)}. Give more digits")
            full_hashes[name] = next(iter(fitting), "")
    known = repository.known(full_hashes.values())
    return {name: known[full_hash] for name, full_hash in full_hashes.items() if full_hash in known}


@contextmanager
def importer_into(project: Workspace) -> Iterator[Importer]:
    with project.store.importing():
        importer = Importer(project)
        yield importer
        importer.flush()


class ImportCache:
    """Remembers which files of a results folder the store holds in full, to spare reading them again.

    It is derived: without it, every file is read, and adds nothing. Open it before reading `paths`, so that a file
    that changes meanwhile is read again next time.
    """

    def __init__(self, store: Store, results_dir: Path, paths: Iterable[Path]) -> None:
        self._store = store
        name = hashlib.sha256(os.fsencode(results_dir.resolve())).hexdigest()[:16]
        self._path = store.cache / f"asv-{name}.json"
        self._stamps = {path: _stamp(path) for path in paths}

    def changed(self) -> list[Path]:
        """All of them, once a file of the store has gone or changed."""
        taken_in = set()
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            saved = json.loads(self._path.read_bytes())
            if saved["runs"].items() <= self._run_sizes().items():
                taken_in = set(saved["files"])
        return [path for path, stamp in self._stamps.items() if stamp not in taken_in]

    def save(self, incomplete: Container[Path]) -> None:
        stamps = [stamp for path, stamp in self._stamps.items() if stamp and path not in incomplete]
        # On a full disk the rows are stored all the same.
        with suppress(OSError):
            atomic.write_text(self._path, json.dumps({"runs": self._run_sizes(), "files": stamps}))

    def _run_sizes(self) -> dict[str, int]:
        return {name: stamp.size for name, stamp in self._store.run_files().items()}


def _stamp(path: Path) -> str | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{'/'.join(path.parts[-2:])} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
