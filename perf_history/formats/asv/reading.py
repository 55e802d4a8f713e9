"""Reads asv's result files, alone or as a tree."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from perf_history.formats.asv.blocks import MAX_CASES_PER_FILE, Block, CaseIndex, Header, make_block, to_table
from perf_history.formats.asv.catalog import CATALOG_FILE, BenchmarkList
from perf_history.formats.asv.document import MACHINE_FILE, current_document, is_result_document
from perf_history.formats.records import json_object, object_at
from perf_history.formats.source import BadInputError, ReadLog, Source
from perf_history.system.text import storable

# Rows held at once, which bounds memory whatever the size of the tree.
_BATCH_ROWS = 250_000
_SAMPLES_PER_ROW = 8  # take as much memory
# The rest of a file's `params` is its operating system, its requirements, and what the user added to machine.json.
_NOT_TOOLCHAIN = {"machine", "python", "env", "arch", "cpu", "num_cpu", "ram", "version"}


def recognises(source: Source) -> bool:
    return is_result_document(source.document)


def read(source: Source, log: ReadLog) -> pa.Table:
    """One result file, with the `benchmarks.json` of the tree that it lies in."""
    reader = TreeReader(source.path.resolve().parent.parent, log, log.likely_machine)
    return to_table(reader.blocks(source), reader.cases)


def result_files(folder: Path) -> list[Path]:
    """The result files of a results folder, or of one machine's folder."""
    machines = [folder] if (folder / MACHINE_FILE).exists() else sorted(filter(Path.is_dir, folder.iterdir()))
    return [
        machine / name
        for machine in machines
        if machine == folder or not machine.name.startswith(".")
        for name in sorted(path.name for path in machine.iterdir())
        if name.endswith(".json") and name not in (MACHINE_FILE, CATALOG_FILE) and not name.startswith(".")
    ]


class TreeReader:
    def __init__(self, results_dir: Path, log: ReadLog, machine: str | None = None) -> None:
        """`machine` is for results that name none; without it, they get the name of their folder."""
        self._default_machine = machine
        self._log = log
        self.machine_in = functools.cache(self._machine_in)
        self.incomplete: set[Path] = set()
        self.files_read = 0
        try:
            self.cases = CaseIndex(BenchmarkList.read(results_dir))
        except BadInputError as error:
            self.cases = CaseIndex(None)
            consequence = "Until then, benchmarks whose parameter names or unit it holds are left out"
            log.problem(results_dir / CATALOG_FILE, f"{error}. {consequence}")

    def tables(self, paths: Iterable[Path]) -> Iterator[pa.Table]:
        """The files' rows, in batches. Files that could not be read whole are added to `incomplete`."""
        blocks: list[Block] = []
        held = 0
        for path in paths:
            try:
                for block in self.blocks(Source(path)):
                    blocks.append(block)
                    held += len(block.values) + len(block.samples.values) // _SAMPLES_PER_ROW
                self.files_read += 1
            except BadInputError as error:
                self._report(path, error)
            if held >= _BATCH_ROWS:
                yield to_table(blocks, self.cases)
                blocks, held = [], 0
        if blocks:
            yield to_table(blocks, self.cases)

    def blocks(self, source: Source) -> list[Block]:
        document = current_document(source.document)
        header = self._header(document, source.path)
        if self.cases.catalog is None:
            self.incomplete.add(source.path)
        try:
            return [make_block(header, document, document["results"], self.cases)]
        except BadInputError:
            return list(self._readable_benchmarks(header, document, source.path))

    def _machine_in(self, folder: Path) -> str | None:
        """The name in the folder's `machine.json`. A damaged one is reported once."""
        try:
            document = Source(folder / MACHINE_FILE).document if (folder / MACHINE_FILE).exists() else None
        except BadInputError as error:
            self._log.problem(folder / MACHINE_FILE, f"{error}. The results beside it were read")
            return None
        return _text(document.get("machine")) if isinstance(document, dict) else None

    def _readable_benchmarks(self, header: Header, document: dict[str, Any], path: Path) -> Iterator[Block]:
        held, causes = 0, []
        for name, row in document["results"].items():
            try:
                block = make_block(header, document, {name: row}, self.cases)
            except BadInputError as error:
                causes.append(f"benchmark {name:.200} was left out: {error}")
                continue
            if (held := held + len(block.values)) > MAX_CASES_PER_FILE:
                raise BadInputError(f"it holds more than the limit of {MAX_CASES_PER_FILE:,} cases")
            yield block
        if causes:
            self._report(path, causes[0] + (f" (and {len(causes) - 1} more)" if len(causes) > 1 else ""))

    def _header(self, document: dict[str, Any], path: Path) -> Header:
        params = object_at(document, "params")
        if (commit := _text(document["commit_hash"])) is None:
            raise BadInputError("its commit_hash is empty")
        listed_machine = self.machine_in(path.parent)
        return Header(
            commit=commit,
            machine=_text(params.get("machine"))
            or listed_machine
            or self._default_machine
            or _text(path.resolve().parent.name),
            env=_text(document.get("env_name")),
            host=_text(params.get("cpu")),
            toolchain=json_object({name: _text(value) for name, value in params.items() if name not in _NOT_TOOLCHAIN}),
        )

    def _report(self, path: Path, cause: object) -> None:
        self.incomplete.add(path)
        self._log.problem(path, cause)


def _text(value: Any) -> str | None:
    return storable(value) if isinstance(value, str) and value else None
