"""Tells the columns that name a case from those that a run measured, or asks.

A measured column taken for an axis makes each run a new series, and a dropped axis averages different cases. Either
hides a slowdown, so a title alone decides only where the cells do not speak against it.
"""

import re
from collections import defaultdict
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
_COUNTS = ("iterations", "repeats", "rounds", "runs")
_REMARK = re.compile(
    rf"{'|'.join(_COUNTS)}|notes?|comments?|remarks?|author|branch|error_occurred|param_id|index"
    r"|unnamed_\d+|\d*"
)
# These go to a stored column of their own, yet in someone else's sheet they may be all that tells two cases apart.
TELLING_ROLES = ("method", "flops", "bytes_moved", "samples")
_THIRD = re.compile(r"\d\.(333+|66+7)0*")
_RUN_ROLES = ("commit", "commit_date", "measured_at", "run_id")


class DoubtfulAxisError(BadInputError):
    """Other results of the same cases can answer this question, since a measured column would not meet them."""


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
        """Whether its numbers are such as people choose, like 0.25, 1e-5, 0.125, 0.995 or 0.333."""
        return all(_is_round(number) for number, _ in self._quantities(position) if number.is_finite())

    def has_repeats(self, position: int) -> bool:
        """Whether its values come up twice on average, as those of a grid do."""
        return 2 * self.distinct([position]) <= len(self._rows)

    def is_far_apart(self, position: int, case: Sequence[int]) -> bool:
        """Whether it differs by more than repeats would among some rows that agree in `case`."""
        numbers, by_case = self._by_text(position), defaultdict[tuple[str, ...], list[Decimal]](list)
        for text, *cells in zip(*map(self.cells, [position, *case]), strict=True):
            by_case[tuple(cells)] += [numbers[text][0]] if text in numbers and numbers[text][0].is_finite() else []
        return any(max(own) > 2 * min(own) > 0 for own in by_case.values() if own)

    def is_spelt(self, position: int, pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell) for cell in self.cells(position))

    def _quantities(self, position: int) -> list[tuple[Decimal, str | None]]:
        return list(self._by_text(position).values())

    def _by_text(self, position: int) -> dict[str, tuple[Decimal, str | None]]:
        texts = set(self.cells(position))
        style, found = NumberStyle.shown_by(texts, self._marks), {}
        for text in texts:
            # In a comma-separated sheet, `64,64` is a shape.
            if "," in self._marks or not re.fullmatch(r"\d+(,\d+)+", text):
                try:
                    found[text] = style.quantity(text)
                except BadInputError:
                    continue
        return found


def _is_round(number: Decimal) -> bool:
    number = Decimal(f"{number:.12g}")  # a program may have computed it, as 0.30000000000000004
    digits = (one.normalize().as_tuple().digits for one in (number, 1 - number if 0.99 < number < 1 else number))
    return min(map(len, digits)) <= 2 or float(number * 16).is_integer() or bool(_THIRD.fullmatch(str(number)))


def unstated_axes(
    header: Header, sample: Sample, key: list[int], free: list[int], value: int, options: SheetOptions, *, is_plot: bool
) -> list[int]:
    """Those of the `free` columns that are axes. Rows that agree in them and in `key` are repeats of one case."""
    untitled = [at for at in free if not (is_remark(header, at) or _is_titled_as_no_axis(header, at))]
    axes = [at for at in free if (is_plot and at < value) or (at in untitled and not options.names_columns)]
    if options.stands_alone:
        _refuse_measured(header, sample, key, axes, value)
    return axes


def _refuse_measured(header: Header, sample: Sample, key: list[int], axes: list[int], value: int) -> None:
    cases = sample.distinct([*key, *axes])
    has_integers = any(sample.is_spelt(at, r"\d+") for at in axes)
    for at in axes:
        if sample.distinct([at]) == 1 or not (
            sample.has_fractions(at) or (has_integers and sample.is_spelt(at, r"\d+\.\d+"))
        ):
            continue
        is_axis: bool | None
        # If such a column is measured after all, the import of the next commit shows it.
        looks_chosen = sample.is_round(at) or sample.has_repeats(at)
        if sample.distinct([*key, *(other for other in axes if other != at)]) < cases:
            is_axis = at < value or looks_chosen
        elif (is_axis := _stays_with_its_case(header, sample, [*key, *axes], at)) is None:
            is_axis = at < value and looks_chosen
        if not is_axis:
            doubt = f"{header.titles[at]!r:.60} may be an axis, or something that was measured"
            raise DoubtfulAxisError(*header.question(doubt, AXES_REMEDY).args)


def merged_columns(header: Header, sample: Sample, case: list[int], ignored: list[int], value: int) -> list[int]:
    """Those of the `ignored` columns that may be axes, and in which rows differ that agree in all of `case`."""
    cases = sample.distinct(case)

    def may_be_axis(at: int) -> bool:
        if header.names[at] in (*_COUNTS, "samples"):
            return sample.is_spelt(at, r"\d+") and sample.is_far_apart(value, case)
        return not is_remark(header, at) and not _is_measured(header, sample, at, value)

    has_repeats = cases < len(sample.cells(value))
    return [at for at in ignored if has_repeats and sample.distinct([*case, at]) > cases and may_be_axis(at)]


def is_remark(header: Header, position: int) -> bool:
    return bool(_REMARK.fullmatch(header.names[position]))


def names_a_run(header: Header, position: int) -> bool:
    return any(header.names[position] in NAMES[role] for role in _RUN_ROLES)


def _stays_with_its_case(header: Header, sample: Sample, columns: list[int], position: int) -> bool | None:
    """Whether a case has the same value in each run. None if no case comes up twice."""
    case = [at for at in columns if at != position and not names_a_run(header, at)]
    cases = sample.distinct(case)
    return sample.distinct([*case, position]) == cases if cases < len(sample.cells(position)) else None


def statistic_of(header: Header, position: int) -> str | None:
    statistic = _STATISTIC.fullmatch(header.names[position])
    return statistic[2] if statistic else None


def _is_titled_as_no_axis(header: Header, position: int) -> bool:
    name, unit = name_and_unit(header.titles[position])
    return bool(unit or _STATISTIC.fullmatch(name)) or name == "label"


def _is_measured(header: Header, sample: Sample, position: int, value: int) -> bool:
    """Whether title and cells agree that it is."""
    name, unit = name_and_unit(header.titles[position])
    is_timed = units.is_time(unit) or units.is_rate(unit or "")
    if position > value and (is_timed or (_is_titled_as_no_axis(header, position) and not sample.is_round(position))):
        return True
    if statistic := _STATISTIC.fullmatch(name):
        return is_timed or not statistic[1] or (statistic[2] != "value" and sample.has_fractions(position))
    return is_timed and sample.has_fractions(position)
