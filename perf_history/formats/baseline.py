"""A JSONL file that a project keeps in git, and refreshes line by line."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perf_history.formats import jsonl
from perf_history.formats.source import MAX_FILE_BYTES, BadInputError, parse_json
from perf_history.model.case import CaseId
from perf_history.model.causes import VERSION_COLUMNS
from perf_history.model.measurement import Measurement
from perf_history.system import atomic
from perf_history.system.errors import UserError
from perf_history.system.text import read_text

# What says which case a value is of, and how it was timed. Dates and ids would change every line on every refresh.
_KEPT_COLUMNS = ("benchmark", "params", "jsonl_identity", "machine", "unit", "method", *VERSION_COLUMNS, "extras")
_MEASURED_KEYS = ("time_s", "time_ms", "time_us", "time_ns", "value", "unit", "bandwidth_gbs", "extras", "commit")


class Baseline:
    def __init__(self, path: Path) -> None:
        """Refuses a file that a refresh could damage."""
        self._path = path
        self._lines: list[tuple[str, tuple[CaseId, str | None] | None]] = []
        try:
            text = read_text(path, MAX_FILE_BYTES) if path.exists() else ""
            for number, line in enumerate(io.StringIO(text, newline=""), start=1):
                try:
                    self._lines.append((line, jsonl.case_of_line(line)))
                except BadInputError as error:
                    raise BadInputError(f"line {number}: {error}") from None
            has_cases = any(case for _, case in self._lines)
            if text and not has_cases and path.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
                raise BadInputError("it holds no case, and its name does not end in .jsonl")
        except BadInputError as error:
            raise UserError(f"{path} cannot be refreshed as a baseline with one case on each line: {error}.") from None

    def refresh(self, rows: Sequence[Measurement], machine: str, *, is_whole_suite: bool) -> int:
        """Gives how many values it wrote. A case that did not run keeps its line."""
        cases = {jsonl.jsonl_case(row.benchmark, row.params, row.jsonl_identity): row for row in rows}
        values = {case: _entry(row) for case, row in cases.items() if row.status == "ok"}
        ending = "\r\n" if self._lines and self._lines[0][0].endswith("\r\n") else "\n"
        lines, written = [], set()
        for line, known in self._lines:
            case = known[0] if known and known[1] in (None, machine) else None
            old = parse_json(line.strip().removesuffix(",")) if case else {}
            if case in values:
                if case not in written:
                    lines.append(json.dumps(_refreshed(old, values[case]), ensure_ascii=line.isascii()) + ending)
                written.add(case)
            # Only a line of our own making can be known to belong to a case that was deleted.
            elif not (is_whole_suite and case not in cases and jsonl.OWN_KEY in old):
                lines.append(line if line.endswith(("\n", "\r")) else line + ending)
        lines += [json.dumps(entry) + ending for case, entry in values.items() if case not in written]
        if values:
            atomic.write_text(self._path.resolve(), "".join(lines))
        return len(values)


def _entry(row: Measurement) -> dict[str, Any]:
    columns = row.columns()
    kept = {name: value if name in _KEPT_COLUMNS else None for name, value in columns.items()}
    entry: dict[str, Any] = json.loads(
        jsonl.line_of(kept | {"value": float(f"{row.value:.6g}"), "bytes_moved": row.bytes_moved})
    )
    del entry["commit"]
    entry[jsonl.OWN_KEY].pop("bytes_moved", None)
    return entry


def _refreshed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The old line keeps its keys, their order and its spelling of the case."""
    measured = {key: value for key, value in new.items() if key in (*_MEASURED_KEYS, jsonl.OWN_KEY)}
    return {key: value for key, value in old.items() if key in measured or key.lower() not in _MEASURED_KEYS} | measured
