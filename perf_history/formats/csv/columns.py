"""Settles what each column of a sheet holds: by the user's options, or else by its title. Asks where neither says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from perf_history.formats.csv import writing
from perf_history.formats.csv.axes import AXES_REMEDY, Sample, unstated_axes
from perf_history.formats.csv.header import NAMES, Header, name_and_unit
from perf_history.formats.source import BadInputError
from perf_history.model import units
from perf_history.model.sheet import SheetOptions

_TIME_NAMES = re.compile(r"time|latency|duration|elapsed")
# Rows that differ in one of these are not the same case at the same moment.
_KEY_ROLES = ("benchmark", "params", "unit", "commit", "commit_date", "measured_at", "machine", "env", "run_id")
# Triton's `perf_report` titles each implementation's column `NAME (LABEL)`, with the label of the plot's y axis.
_LABELLED = re.compile(r"(.+) \(((?:[^()]|\([^()]*\))*)\)")
_REMEDY = "Name them with --name, --value and --axes, and give the unit with --unit"


class ValueColumn(NamedTuple):
    position: int
    unit: str | None
    is_time: bool
    provider: str | None  # where there is a column for each implementation


@dataclass(frozen=True)
class Columns:
    roles: dict[str, int]  # a stored column's name -> its position
    parameters: dict[str, int]
    values: list[ValueColumn]
    benchmark: str | None  # where no column names it

    @property
    def used(self) -> set[int]:
        return {*self.roles.values(), *self.parameters.values(), *(value.position for value in self.values)}


def has_what_is_needed(header: Header, options: SheetOptions) -> bool:
    if titles := [*(options.values or ()), *(options.axes or ())]:
        return len(header.titles) > 1 and all(header.position(title) is not None for title in titles)
    roles = roles_of(header.names)
    return "value" in roles and ("benchmark" in roles or header.position(options.name or "\0") is not None)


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


def settle(header: Header, sample: Sample, options: SheetOptions, file_name: str) -> Columns:
    name = header.position(options.name) if options.name else None
    axes = [_position(header, title, "--axes") for title in options.axes or ()]
    stated = [_position(header, title, "--value") for title in options.values or ()]
    named = [*axes, *stated, *([] if name is None else [name])]
    if len(set(named)) < len(named):
        raise header.question("one column is named twice", _REMEDY)
    roles = roles_of(["" if at in named else one for at, one in enumerate(header.names)])
    roles |= {} if name is None else {"benchmark": name}
    if roles.keys() >= {"params", "run_id"}:
        # Only in an export, so that a column added to the store never changes how someone else's sheet is read.
        later = set(writing.COLUMNS) - NAMES.keys()
        roles |= {title: at for at, title in enumerate(header.titles) if title in later and at not in named}
    titled = roles.pop("value", None)
    free = [at for at, title in enumerate(header.titles) if title and at not in (*named, *roles.values())]

    is_plot = "benchmark" not in roles and not stated and bool(plotted := _plotted(header, sample, free, options))
    positions = stated or (plotted if is_plot else [_sole_value(header) if titled is None else titled])
    roles = {role: at for role, at in roles.items() if at not in positions}
    free = [at for at in free if at not in positions]
    values = [_value(header, at, options, has_peers=is_plot or len(positions) > 1) for at in positions]
    if (stated or is_plot) and "unit" not in roles:
        _require_units(header, sample, values)

    if name is None and options.name and ("benchmark" in roles or any(map(sample.is_text, free))):
        _position(header, options.name, "--name")
    if "benchmark" not in roles and not is_plot and not options.names_columns and any(map(sample.is_text, free)):
        raise header.question("no title says which column names the benchmark", _REMEDY)

    key = [at for role, at in roles.items() if role in _KEY_ROLES]
    if options.axes is None and is_plot:
        axes, added = [at for at in free if at < positions[0]], [at for at in free if at > positions[0]]
        axes += unstated_axes(header, sample, [*key, *axes], added, positions[0], options)
    elif options.axes is None and "params" not in roles:
        axes = unstated_axes(header, sample, key, free, positions[0], options)
    parameters = {header.names[at] or header.titles[at]: at for at in axes}
    if options.names_columns:
        roles = {
            role: at for role, at in roles.items() if role in _KEY_ROLES or header.names.count(header.names[at]) == 1
        }
    for at in {*roles.values(), *axes, *([] if stated or is_plot else positions)} - set(named):
        if header.names.count(header.names[at]) > 1:
            raise BadInputError(
                f"line {header.line}: two columns are called {header.titles[at]!r:.60}. Rename or delete one"
            )
    if len(parameters) < len(axes):
        parameters = {header.titles[at]: at for at in axes}
    if "provider" in parameters and values[0].provider:
        raise header.question("the axis `provider` would hide the implementations' names", AXES_REMEDY)
    benchmark = None if "benchmark" in roles else options.name or options.twin or file_name
    return Columns(roles, parameters, values, benchmark)


def _position(header: Header, title: str, option: str) -> int:
    if (position := header.position(title)) is None:
        raise header.question(f"{option}: {title!r:.60} is not the title of exactly one column", "Name one of them")
    return position


def _plotted(header: Header, sample: Sample, free: list[int], options: SheetOptions) -> list[int]:
    """The implementations' columns of a sheet as `perf_report` writes it. Its older versions leave out the label."""
    labels = {at: match[2] for at in free if (match := _LABELLED.fullmatch(header.titles[at]))}
    if labels and not (options.axes and options.unit and free[-1] not in labels):
        # An axis may have a unit in brackets too.
        last = max(labels, key=lambda at: (bool(_unit_of(header.titles[at])), at))
        found = [at for at in labels if labels[at] == labels[last]]
    else:
        found = free if options.axes and options.unit else []
    is_titled = any(header.names[at] in NAMES["value"] for at in found)
    return [] if is_titled or any(map(sample.is_text, found)) else found


def _sole_value(header: Header) -> int:
    """The only column of times, or where there is none, the only column of rates."""
    titled = [_unit_of(title) or "" for title in header.titles]
    times = [at for at, unit in enumerate(titled) if units.time_power(unit) is not None]
    found = times or [at for at, unit in enumerate(titled) if units.is_rate(unit)]
    if len(found) != 1:
        raise header.question("no title says which column holds the value", _REMEDY)
    return found[0]


def _value(header: Header, position: int, options: SheetOptions, *, has_peers: bool) -> ValueColumn:
    title = header.titles[position]
    name, written = name_and_unit(title)
    known, labelled = _unit_of(title), _LABELLED.fullmatch(title)
    # `--unit` may be meant for another sheet of the same command, so it yields to a title that leaves no doubt.
    unit = known or options.unit or (None if has_peers else written)
    provider = labelled[1] if labelled and (known or not labelled[2]) else name if known == written and known else title
    is_time = bool(_TIME_NAMES.search(name)) and not (options.unit or options.values)
    return ValueColumn(position, unit, is_time, provider if has_peers else None)


def _unit_of(title: str) -> str | None:
    """Where it is one of time, or a rate."""
    labelled = _LABELLED.fullmatch(title)
    inner = name_and_unit(labelled[2])[1] if labelled else None
    candidates = (inner, labelled and labelled[2], name_and_unit(title)[1], title)
    return next((one for one in candidates if one and (units.time_power(one) is not None or units.is_rate(one))), None)


def _require_units(header: Header, sample: Sample, values: list[ValueColumn]) -> None:
    """Without one, nothing says whether more is better."""
    for value in values:
        if not value.unit and not sample.has_units(value.position):
            raise header.question(f"{header.titles[value.position]!r:.60} has no unit", "Give it with --unit")
    if len({value.provider for value in values}) < len(values):
        raise header.question("two value columns differ only in their units", "Name one of them with --value")
    if len({units.stored_unit(value.unit) for value in values if value.unit}) > 1:
        raise header.question("the value columns have different units", "Import each unit under a name of its own")
