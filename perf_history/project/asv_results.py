"""Keeps the store and asv's `results_dir` in step, as two views of the same numbers."""

import errno
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perf_history.formats.asv import writing
from perf_history.formats.asv.catalog import CATALOG_FILE
from perf_history.formats.asv.reading import TreeReader, result_files
from perf_history.formats.source import BadInputError, ReadLog
from perf_history.model.measurement import Measurement
from perf_history.project.import_cache import ImportCache
from perf_history.project.importer import Importer, importer_into
from perf_history.store import tables
from perf_history.store.bundles import create_cache_folder
from perf_history.store.folder import Store
from perf_history.system.git import Repository
from perf_history.system.progress import LOG

_REMINDER_SUFFIX = ".unexported"
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_FILE_COLUMNS = ["machine", "env", "commit"]
_CASE_COLUMNS = ["benchmark", "params", "unit", "benchmark_version"]
_EXPORTED_COLUMNS = [
    *_FILE_COLUMNS,
    *_CASE_COLUMNS,
    *("commit_date", "measured_at", "status", "value", "samples", "calls_per_sample"),
]


@dataclass(frozen=True)
class AsvResults:
    folder: Path
    store: Store
    find_repository: Callable[[], Repository | None]
    is_ours: bool  # or it may belong to another store, and is not pulled

    def pull(self) -> list[str]:
        """Stores whatever plain asv has written that the store lacks. Returns a message for each unreadable file."""
        if not self.is_ours or not self.folder.is_dir():
            return []
        log, paths = ReadLog(), result_files(self.folder)
        cache, reader = ImportCache(self.store, self.folder, paths), TreeReader(self.folder, log)
        for folder in dict.fromkeys(path.parent for path in paths):
            reader.machine_in(folder)
        if changed := cache.changed():
            try:
                if obstacle := self.store.write_obstacle():
                    _refuse_news(Importer(self.store, self.find_repository()), reader.tables(changed), obstacle)
                else:
                    with importer_into(self.store, self.find_repository()) as importer:
                        for rows in reader.tables(changed):
                            importer.add(rows, from_asv=True)
                    cache.save(reader.incomplete)
            except BadInputError as error:
                log.problem(self.folder, error)
        return log.problems

    def push(
        self, commits: Sequence[str], machine: str, env: str, benchmarks: Sequence[Mapping[str, Any]] = ()
    ) -> list[str]:
        """Merges these commits' stored rows into the folder, and asv's descriptions of `benchmarks` into its list.

        Returns a message for whatever could not be written, such as a damaged file, which is left as it is.
        """
        log = ReadLog()
        try:
            with writing.locked(self.folder):
                # A value of plain asv's that this overwrites must be in the store by then.
                self.pull()
                rows = self.store.table(_EXPORTED_COLUMNS, commits)
                ours = pc.and_(tables.is_among(rows["machine"], [machine]), tables.is_among(rows["env"], [env]))
                write_results(self.folder, rows.filter(ours), log, benchmarks)
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise
            remedy = "The results are stored, and `export --format asv` can hand them to asv later."
            log.problem(self.folder, f"cannot be written ({error.strerror}). {remedy}")
        return log.problems

    @contextmanager
    def pushing(self, row: Measurement, benchmarks: Sequence[Mapping[str, Any]]) -> Iterator[None]:
        """Around storing a run. A later run skips a stored commit, so only a reminder tells it of a kill in between."""
        reminder = create_cache_folder(self.store.cache) / f"{row.run_id}{_REMINDER_SUFFIX}"
        reminder.write_text(json.dumps([row.commit, row.machine, row.env]))
        yield
        for problem in self.push([row.commit], row.machine, row.env, benchmarks):
            LOG.warning(problem)
        reminder.unlink(missing_ok=True)

    def push_pending(self, benchmarks: Sequence[Mapping[str, Any]]) -> None:
        """Hands asv what earlier commands stored just before they were killed."""
        for reminder in self.store.cache.glob(f"*{_REMINDER_SUFFIX}"):
            try:
                commit, machine, env = json.loads(reminder.read_text())
            except (FileNotFoundError, ValueError):
                pass  # its writer has finished meanwhile, or died before it stored anything
            else:
                for problem in self.push([commit], machine, env, benchmarks):
                    LOG.warning(problem)
            reminder.unlink(missing_ok=True)


def _refuse_news(importer: Importer, results: Iterable[pa.Table], obstacle: str) -> None:
    """A read-only store is as good as any while it lacks nothing."""
    if any(len(importer.fresh(rows, from_asv=True)) for rows in results):
        raise BadInputError(f"it has results that the store lacks, which were left out. {obstacle}")


def write_results(results_dir: Path, rows: pa.Table, log: ReadLog, benchmarks: Sequence[Mapping[str, Any]] = ()) -> int:
    """Merges rows into a results folder whose lock the caller holds. Returns how many asv now has."""
    try:
        writer = writing.TreeWriter(results_dir, log)
    except BadInputError as error:
        log.problem(results_dir / CATALOG_FILE, f"{error}. Nothing was exported to asv")
        return 0
    rows = rows.select(_EXPORTED_COLUMNS).combine_chunks()
    keys = tables.to_frame(rows, [*_FILE_COLUMNS, *_CASE_COLUMNS, "commit_date", "measured_at"], categorical=True)
    newest = keys.sort_values(["commit_date", "measured_at"], na_position="first").drop_duplicates(
        _CASE_COLUMNS, keep="last"
    )
    writer.describe(tables.records(rows.select(_CASE_COLUMNS).take(np.asarray(newest.index))), benchmarks)
    several_envs = keys.groupby("machine", observed=True)["env"].nunique() > 1
    by_file = rows.take(np.asarray(keys.sort_values(_FILE_COLUMNS, kind="stable").index))
    for (machine, _, _), group in itertools.groupby(
        tables.records(by_file), key=lambda row: [row[name] for name in _FILE_COLUMNS]
    ):
        writer.write(list(group), name_env=bool(several_envs[machine]))
    return writer.written
