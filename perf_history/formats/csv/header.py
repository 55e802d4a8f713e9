"""Finds a sheet's header below any title, and what each column holds."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from perf_history.formats.csv import writing
from perf_history.formats.source import MAX_LINE_CHARACTERS, BadInputError, Source
from perf_history.model import units
from perf_history.model.metrics import BANDWIDTH
from perf_history.store import tables

MAX_COLUMNS = 1000
_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 50
# A stored column's other names, best first.
_ALIASES = {
    "benchmark": "benchmark_name name kernel operator op test case",
    "value": "median time latency duration real_time elapsed runtime mean avg average result",
    "unit": "units time_unit",
    "commit": "commit_hash commit_id commit_sha sha git_sha hash revision rev",
    "commit_date": "date",
    "measured_at": "timestamp datetime",
    "machine": "cluster machine_name device gpu",
    "env": "environment env_name",
    "params": "parameters",
    "reason": "error_message",
    BANDWIDTH.name: "bandwidth_gb_s gb_s gbs",
}
_NAMES = {role: [role, *_ALIASES.get(role, "").split()] for role in tables.FRAME_COLUMNS}
_VALUE_NAMES = "|".join(_NAMES["value"])
_TIME_NAMES = re.compile(r"time|latency|duration|elapsed")
# Other things measured or noted on a row. Taken for parameters, they would make each row a series of its own.
_NO_PARAMETER = re.compile(
    rf"(.*_)?({_VALUE_NAMES}|min|max|std|stddev|stdev|p\d\d|iqr|bandwidth|throughput|speedup|[gt]flops|per_second)"
    r"|iterations|repeats|rounds|runs|notes?|comments?|remarks?|label|author|branch|error_occurred|param_id|index"
    r"|unnamed_\d+|\d*"
)
_EXPORT_START = ",".join(writing.COLUMNS[:5])
_PROFILER_COLUMNS = {"task_id", "stream_id"}

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    titles: list[str]
    roles: dict[str, int]  # a stored column's name -> its position
    parameters: dict[str, int]
    unit: str | None  # of the value, where its title says
    is_time: bool
    is_export: bool  # as we wrote it, so that spaces in its cells are meant

    @property
    def ignored(self) -> list[str]:
        used = {*self.roles.values(), *self.parameters.values()}
        return [title for index, title in enumerate(self.titles) if title and index not in used]


def find_header(source: Source) -> Header:
    for number, line in enumerate(itertools.islice(source.lines(), _LINES_SEARCHED), start=1):
        for delimiter, titles in _splits(line):
            names = [_name_and_unit(title)[0] for title in titles]
            if set(names) >= _PROFILER_COLUMNS:
                raise BadInputError("this is a profiler's list of kernel launches, not benchmark results")
            roles = _roles(names)
            if "benchmark" in roles and "value" in roles:
                return _header(number, delimiter, titles, names, roles, line.startswith(_EXPORT_START))
    raise BadInputError(
        f"not JSON, and no CSV header in the first {_LINES_SEARCHED} lines. "
        "A header names at least a benchmark and a value, as in: benchmark,time_us"
    )


def _splits(line: str) -> Iterator[tuple[str, list[str]]]:
    for delimiter in _DELIMITERS:
        try:
            titles = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        while titles and not titles[-1].strip():
            titles.pop()
        if len(titles) > MAX_COLUMNS:
            raise BadInputError(f"a line has more than the limit of {MAX_COLUMNS:,} columns")
        yield delimiter, [title.strip() for title in titles]


def _name_and_unit(title: str) -> tuple[str, str | None]:
    """`Time (ms)` and `time_ms` are `time` in ms."""
    title = unicodedata.normalize("NFKC", title[:200])
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())
    if (name := "_".join(words)) in _NAMES or name in _NAMES[BANDWIDTH.name]:
        return name, None
    if bracketed := re.fullmatch(r"([^(\[]+)[(\[](.+)[)\]]", title):
        return _name_and_unit(bracketed[1])[0], bracketed[2].strip().removeprefix("in ")
    if words and units.time_power(words[-1]) is not None and (len(words) > 1 or words[0] != "s"):
        stem = "_".join(words[:-1]).removesuffix("_in")
        if not stem.endswith("per"):
            return stem or "time", words[-1]
    return name, None


def _roles(names: list[str]) -> dict[str, int]:
    roles = {}
    for role, spellings in _NAMES.items():
        if best := next((name for name in spellings if name in names), None):
            roles[role] = names.index(best)
    if "params" not in roles:
        # In someone else's sheet, rows that differ in these are different cases.
        roles = {role: position for role, position in roles.items() if role not in ("card", "disturbance")}
    if "value" not in roles:
        # Such as `gpu_time` or `median_latency`, if there is just one.
        times = [index for index, name in enumerate(names) if re.fullmatch(rf".+_({_VALUE_NAMES})", name)]
        roles |= {"value": times[0]} if len(times) == 1 else {}
    return roles


def _header(
    line: int, delimiter: str, titles: list[str], names: list[str], roles: dict[str, int], is_export: bool
) -> Header:
    others = {
        index: name
        for index, name in enumerate(names)
        if index not in roles.values() and not _NO_PARAMETER.fullmatch(name) and not _name_and_unit(titles[index])[1]
    }
    # Beside a column that lists them all, other columns are remarks.
    parameters = {} if "params" in roles else {name: index for index, name in others.items()}
    for index in [*roles.values(), *parameters.values()]:
        if names.count(names[index]) > 1:
            raise BadInputError(f"line {line}: two columns are called {titles[index]!r:.60}. Rename or delete one")
    value_name, unit = _name_and_unit(titles[roles["value"]])
    return Header(line, delimiter, titles, roles, parameters, unit, bool(_TIME_NAMES.search(value_name)), is_export)
