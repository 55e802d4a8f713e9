"""Finds the columns that hold a sheet's values, and their units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perf_history.formats.csv.axes import Sample, statistic_of
from perf_history.formats.csv.header import COLUMNS_REMEDY, NAMES, Header, name_and_unit
from perf_history.model import units
from perf_history.model.sheet import SheetOptions

_TIME_NAMES = re.compile(r"time|latency|duration|elapsed")
# These only ever lead to a question: times that are seldom the kernel's own, and values of which more is better.
_OTHER_TIMES = re.compile(r"compil|tun(e|ing)|build|warm|setup|baseline|(^|_)ref")
_GAINS = ("throughput", "bandwidth", "speedup")
# Triton's `perf_report` titles each implementation's column `NAME (LABEL)`, with the label of the plot's y axis.
_LABELLED = re.compile(r"(.+) \(((?:[^()]|\([^()]*\))*)\)")


class ValueColumn(NamedTuple):
    position: int
    unit: str | None
    is_time: bool
    provider: str | None  # where there is a column for each implementation


def plotted(header: Header, sample: Sample, free: list[int], titled: int | None, options: SheetOptions) -> list[int]:
    """The implementations' columns of a sheet as `perf_report` writes it. Its older versions leave out the label."""

    def rank(at: int) -> tuple[bool, bool, int]:
        """An axis may have a unit in brackets too, and a rate may be derived from the times."""
        unit = _unit_of(header.titles[at])
        return units.is_time(unit) and not sample.is_round(at), bool(unit), at

    labels = {at: match[2] for at in free if (match := _LABELLED.fullmatch(header.titles[at]))}
    if labels and not (options.axes and options.unit and free[-1] not in labels):
        found = [at for at in labels if labels[at] == labels[max(labels, key=rank)]]
    else:
        # A speed-up, or an axis that was left out, is no implementation.
        kinds = {(_unit_of(header.titles[at]), statistic_of(header, at), sample.has_fractions(at)) for at in free}
        found = free if options.axes and options.unit and len(kinds) == 1 else []
    is_titled = titled is not None and (titled not in found or header.names[titled] in NAMES["value"])
    return [] if is_titled or any(map(sample.is_text, found)) else found


def sole_value(header: Header, sample: Sample, titled: int | None) -> int:
    """The column that is `titled` as the value, or else the only column of times, or else the only one of rates."""
    stated = {at: unit for at, title in enumerate(header.titles) if (unit := _unit_of(title)) and at != titled}
    times = [at for at, unit in stated.items() if units.is_time(unit)]
    found = times or list(stated)
    if titled is not None:
        # Such as `NS`, for a number of splits.
        may_be_size = re.fullmatch(r"[A-Z]S", header.titles[titled]) and not sample.has_fractions(titled)
        found = [titled, *(found if may_be_size else times if _OTHER_TIMES.search(header.names[titled]) else ())]
    if len(found) != 1:
        raise header.question("no title says which column holds the value", COLUMNS_REMEDY)
    return found[0]


def value_columns(
    header: Header, sample: Sample, positions: Sequence[int], options: SheetOptions, *, is_plot: bool, needs_units: bool
) -> list[ValueColumn]:
    values = [_value(header, at, options, has_peers=is_plot or len(positions) > 1) for at in positions]
    for value in values:
        is_gain = any(word in _GAINS or units.is_rate(word) for word in header.names[value.position].split("_"))
        # Without one, nothing says whether more is better.
        if (needs_units or (is_gain and "unit" not in header.names)) and not (
            value.unit or sample.has_units(value.position)
        ):
            raise header.question(f"{header.titles[value.position]!r:.60} has no unit", "Give it with --unit")
    if len({value.provider for value in values}) < len(values):
        raise header.question("two value columns differ only in their units", "Name one of them with --value")
    if len({units.stored_unit(value.unit) for value in values if value.unit}) > 1:
        raise header.question("the value columns have different units", "Import each unit under a name of its own")
    return values


def _value(header: Header, position: int, options: SheetOptions, *, has_peers: bool) -> ValueColumn:
    title = header.titles[position]
    name, written = _name_and_sure_unit(title)
    known, labelled = _unit_of(title), _LABELLED.fullmatch(title)
    # `--unit` may be meant for another sheet of the same command, so it yields to a title that leaves no doubt.
    unit = known or options.unit or (None if has_peers else written)
    provider = labelled[1] if labelled and (known or not labelled[2]) else name if known == written and known else title
    is_time = bool(_TIME_NAMES.search(name)) and not (options.unit or options.values)
    return ValueColumn(position, unit, is_time, provider if has_peers else None)


def _unit_of(title: str) -> str | None:
    """Where it is one of time, or a rate. A lone `S` is a length."""
    labelled = _LABELLED.fullmatch(title)
    inner = _name_and_sure_unit(labelled[2])[1] if labelled else None
    candidates = (inner, labelled and labelled[2], _name_and_sure_unit(title)[1], units.is_rate(title) and title)
    return next((one for one in candidates if one and (units.is_time(one) or units.is_rate(one))), None)


def _name_and_sure_unit(title: str) -> tuple[str, str | None]:
    """`time_s` is in seconds, but `tok_s` and `img_sec` may be per second."""
    name, unit = name_and_unit(title)
    may_be_rate = re.search(r"[^\W_][_ -](s|sec)$", title, re.IGNORECASE)
    is_value = _TIME_NAMES.search(name) or name.rpartition("_")[2] in NAMES["value"]
    return name, None if may_be_rate and not is_value else unit
