"""Tells the columns that name a case from those that a run measured, or asks.

A measured column taken for an axis makes each run a new series, and a dropped axis averages different cases. Either
hides a slowdown, so a title alone decides only where the cells do not speak against it.
"""

import re
from collections.abc import Sequence
from decimal import Decimal

from perf_history.formats.csv.cells import is_blank
from perf_history.formats.csv.header import NAMES, Header, name_and_unit
from perf_history.formats.numbers import NumberStyle
from perf_history.formats.source import BadInputError
from perf_history.model import units
from perf_history.model.sheet import SheetOptions

AXES_REMEDY = "Name the columns that tell cases apart with --axes A,B, or give --axes '' if there is none"
# Stores hold series whose sheets were read without these columns, and the same sheets must go on joining them.
_STATISTIC = re.compile(
    rf"(.*_)?({'|'.join(NAMES['value'])}|min|max|std|stddev|stdev|p\d\d|iqr|bandwidth|throughput|speedup|[gt]flops"
    r"|per_second)"
)
_REMARK = re.compile(
    r"iterations|repeats|rounds|runs|notes?|comments?|remarks?|author|branch|error_occurred|param_id|index"
    r"|unnamed_\d+|\d*"
)
_RUN_ROLES = ("commit", "commit_date", "measured_at", "run_id")


class Sample:
    """The first rows of a sheet."""

    def __init__(self, header: Header, rows: Sequence[list[str]]) -> None:
        self._rows = [row for row in rows if len(row) >= len(header.titles)] or rows
        self._marks = header.usual_marks

    def cells(self, *positions: int) -> list[str]:
        return [row[at].strip() if at < len(row) else "" for row in self._rows for at in positions]

    def distinct(self, positions: Sequence[int]) -> int:
        return len(set(zip(*map(self.cells, positions), strict=True))) or 1

    def is_text(self, position: int) -> bool:
        """Whether no cell is a number, and some cell is not blank."""
        return not self._quantities(position) and not all(map(is_blank, self.cells(position)))

    def has_units(self, position: int) -> bool:
        return any(unit for _, unit in self._quantities(position))

    def has_fractions(self, position: int) -> bool:
        numbers = [number for number, unit in self._quantities(position) if number.is_finite()]
        return any(number != number.to_integral_value() for number in numbers)

    def is_round(self, position: int) -> bool:
        """Whether its numbers are such as people choose, like 0.25, 1e-5 or 0.125."""
        numbers = [number for number, _ in self._quantities(position) if number.is_finite()]
        return all(len(one.normalize().as_tuple().digits) <= 2 or float(one * 16).is_integer() for one in numbers)

    def is_spelt(self, position: int, pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell) for cell in self.cells(position))

    def _quantities(self, position: int) -> list[tuple[Decimal, str | None]]:
        texts = set(self.cells(position))
        style, found = NumberStyle.shown_by(texts, self._marks), []
        for text in texts:
            # In a comma-separated sheet, `64,64` is a shape.
            if "," in self._marks or not re.fullmatch(r"\d+(,\d+)+", text):
                try:
                    found.append(style.quantity(text))
                except BadInputError:
                    continue
        return found


def unstated_axes(
    header: Header, sample: Sample, key: list[int], free: list[int], value: int, options: SheetOptions
) -> list[int]:
    """Those of the `free` columns that are axes. Rows that agree in them and in `key` are repeats of one case."""
    candidates = [at for at in free if not _REMARK.fullmatch(header.names[at])]
    axes = [at for at in candidates if not options.names_columns and not _is_titled_as_no_axis(header, at)]
    cases = sample.distinct([*key, *axes])

    has_integers = any(sample.is_spelt(at, r"\d+") for at in axes)
    # Two sheets show by themselves whether a column moves from run to run.
    for at in () if options.twin else axes:
        is_decimal = sample.has_fractions(at) or (has_integers and sample.is_spelt(at, r"\d+\.\d+"))
        is_needless = is_decimal and sample.distinct([*key, *(other for other in axes if other != at)]) == cases
        # If such a column is measured after all, the import of the next commit shows it.
        is_setting = at < value and sample.is_round(at) and not _has_several_runs(header, sample)
        if is_needless and not is_setting and not _stays_with_its_case(header, sample, [*key, *axes], at):
            doubt = f"{header.titles[at]!r:.60} may be an axis, or something that was measured"
            raise header.question(doubt, AXES_REMEDY)

    for at in candidates:
        if at not in axes and not _is_measured(header, sample, at) and sample.distinct([*key, *axes, at]) > cases:
            doubt = f"rows that differ in {header.titles[at]!r:.60} may be different cases, or repeats of one"
            raise header.question(doubt, AXES_REMEDY)
    return axes


def _has_several_runs(header: Header, sample: Sample) -> bool:
    return sample.distinct([at for at in range(len(header.names)) if _names_a_run(header, at)]) > 1


def _names_a_run(header: Header, position: int) -> bool:
    return any(header.names[position] in NAMES[role] for role in _RUN_ROLES)


def _stays_with_its_case(header: Header, sample: Sample, columns: list[int], position: int) -> bool:
    """Whether it has one value throughout, or each case comes up again and again with the same one."""
    case = [at for at in columns if at != position and not _names_a_run(header, at)]
    cases = sample.distinct(case)
    recurs = 2 * cases <= len(sample.cells(position)) and sample.distinct([*case, position]) == cases
    return recurs or sample.distinct([position]) == 1


def _is_titled_as_no_axis(header: Header, position: int) -> bool:
    name, unit = name_and_unit(header.titles[position])
    return bool(unit or _STATISTIC.fullmatch(name)) or name == "label"


def _is_measured(header: Header, sample: Sample, position: int) -> bool:
    """Whether title and cells agree that it is."""
    name, unit = name_and_unit(header.titles[position])
    is_timed = units.time_power(unit or "") is not None or units.is_rate(unit or "")
    if statistic := _STATISTIC.fullmatch(name):
        return is_timed or not statistic[1] or (statistic[2] != "value" and sample.has_fractions(position))
    return is_timed and sample.has_fractions(position)
