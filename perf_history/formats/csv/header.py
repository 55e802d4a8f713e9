"""Finds a sheet's header below any title, and the rows below it."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from perf_history.formats.csv import writing
from perf_history.formats.source import MAX_LINE_CHARACTERS, BadInputError, Source
from perf_history.model import units
from perf_history.model.metrics import BANDWIDTH, METRIC_COLUMNS

MAX_COLUMNS = 1000
COLUMNS_REMEDY = "Name them with --name, --value and --axes, and give the unit with --unit"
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
NAMES = {role: [role, *_ALIASES.get(role, "").split()] for role in (*writing.FIXED_COLUMNS, *METRIC_COLUMNS)}
_EXPORT_START = ",".join(writing.COLUMNS[:5])
_FULL_WIDTH_BRACKETS = {0xFF08: "(", 0xFF09: ")"}
_PROFILER_COLUMNS = {"task_id", "stream_id"}

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))

Row = list[str] | csv.Error


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    titles: list[str]
    is_export: bool  # as we wrote it, so that spaces in its cells are meant

    @cached_property
    def names(self) -> list[str]:
        """The titles in one spelling, without their units."""
        return [name_and_unit(title)[0] for title in self.titles]

    @property
    def usual_marks(self) -> str:
        """The likely decimal marks. Spreadsheets separate with semicolons where the comma is one."""
        return ".," if self.delimiter == ";" else "."

    def parameter_name(self, position: int) -> str:
        """A title that is only a unit, such as `NS`, names no time here."""
        title = self.titles[position]
        return title.casefold() if units.is_time(title) else self.names[position] or title

    def position(self, title: str) -> int | None:
        """Of the column that a user means: by its title, or else in any letter case and without its unit."""
        for spellings, wanted in (
            (self.titles, title),
            ([one.casefold() for one in self.titles], title.casefold()),
            (self.names, "_".join(_words(title))),
        ):
            if spellings.count(wanted) == 1:
                return spellings.index(wanted)
        return None

    def checked(self, row: Row, last_position: int) -> list[str]:
        if isinstance(row, csv.Error):
            raise BadInputError(f"a quote is misplaced or not closed ({row})")
        width = len(self.titles)
        if len(row) <= last_position:
            raise BadInputError(f"it has {len(row)} of the header's {width} cells. Is it cut off?")
        if len(row) > width and any(cell.strip("\x1a \t") for cell in row[width:]):
            raise BadInputError(f"it has more than the header's {width} cells. Quote any that holds {self.delimiter!r}")
        return row

    def require(self, row: Sequence[str], positions: Iterable[int]) -> None:
        """For cells that the sheet's tool always fills."""
        for at in positions:
            if at >= len(row) or not row[at].strip():
                raise BadInputError(f"it has no {self.titles[at]:.60}. If it is a row of totals, delete it")

    def listed(self, positions: Iterable[int]) -> str:
        return ", ".join(f"{self.titles[at]!r:.60}" for at in positions)[:2000]

    def question(self, doubt: str, remedy: str) -> BadInputError:
        listed = ", ".join(f"{title:.60}" for title in self.titles if title)
        return BadInputError(f"{doubt}. The columns in line {self.line} are: {listed:.2000}. {remedy}")


def find_header(source: Source, is_known: Callable[[Header], bool]) -> Header:
    """The first line that `is_known`, or else the longest row of titles that has about as many cells below it."""
    lines = list(itertools.islice(source.lines(), _LINES_SEARCHED))
    candidates = []
    for number, line in enumerate(lines, start=1):
        for delimiter, titles in _splits(line):
            header = Header(number, delimiter, titles, line.startswith(_EXPORT_START))
            if set(header.names) >= _PROFILER_COLUMNS:
                raise BadInputError("this is a profiler's list of kernel launches, not benchmark results")
            if is_known(header):
                return header
            if sum(map(bool, titles)) > 1 and not any(re.fullmatch(r"[-+\d.,]+", title) for title in titles):
                candidates.append(header)
    for header in sorted(candidates, key=lambda one: (-len(one.titles), one.line)):
        if any(
            isinstance(row, list) and 2 * len(row) > len(header.titles)
            for _, row in itertools.islice(rows(source, header), 1)
        ):
            return header
    raise BadInputError(
        f"not JSON, and no CSV header in the first {_LINES_SEARCHED} lines. "
        "A header names at least a benchmark and a value, as in: benchmark,time_us"
    )


def rows(source: Source, header: Header) -> Iterator[tuple[str, Row]]:
    """Each with its place in the file."""
    lines = itertools.islice(source.lines(), header.line, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=not header.is_export, strict=True)
    titles = list(filter(None, header.titles))
    while True:
        place = f"line {header.line + reader.line_num + 1}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield place, error
            continue
        filled = [text for cell in row if cell and (text := cell.strip("\x1a \t\xa0"))]
        is_remark = len(filled) == 1 and filled[0].startswith("#")
        # Sheets that were joined repeat their header.
        if filled and filled != titles and not is_remark:
            yield place, row


def name_and_unit(title: str) -> tuple[str, str | None]:
    """`Time (ms)` and `time_ms` are `time` in ms."""
    title = unicodedata.normalize("NFKC", title[:200])
    words = _words(title)
    if (name := "_".join(words)) in NAMES or name in NAMES[BANDWIDTH.name]:
        return name, None
    if bracketed := re.fullmatch(r"([^(\[]+)[(\[](.+)[)\]]", title):
        return name_and_unit(bracketed[1])[0], bracketed[2].strip().removeprefix("in ")
    if "/" in title and units.is_rate(title):
        return name, title.split()[-1] if units.is_rate(title.split()[-1]) else title
    if words and units.is_time(words[-1]) and (len(words) > 1 or words[0] != "s"):
        stem = "_".join(words[:-1]).removesuffix("_in")
        if not stem.endswith("per"):
            return stem or "time", words[-1]
    return name, None


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())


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
        yield delimiter, [title.strip().translate(_FULL_WIDTH_BRACKETS) for title in titles]


def roles_of(names: Sequence[str]) -> dict[str, int]:
    roles = {}
    for role, spellings in NAMES.items():
        if best := next((name for name in spellings if name in names), None):
            roles[role] = names.index(best)
    if "params" not in roles:
        # In someone else's sheet, rows that differ in these are different cases.
        roles = {role: position for role, position in roles.items() if role not in ("card", "disturbance")}
    if "value" not in roles:
        # Such as `gpu_time` or `median_latency`, if there is just one.
        times = [at for at, name in enumerate(names) if any(name.endswith(f"_{word}") for word in NAMES["value"])]
        roles |= {"value": times[0]} if len(times) == 1 else {}
    return roles
