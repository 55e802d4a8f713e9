"""Settles what each column of a sheet holds: by the user's options, or else by its title. Asks where neither says."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from perf_history.formats.csv import writing
from perf_history.formats.csv.axes import AXES_REMEDY, TELLING_ROLES, Sample, merged_columns, unstated_axes
from perf_history.formats.csv.header import COLUMNS_REMEDY, NAMES, Header, roles_of
from perf_history.formats.csv.known_columns import KnownColumns
from perf_history.formats.csv.values import ValueColumn, plotted, sole_value, value_columns
from perf_history.formats.source import BadInputError
from perf_history.model.sheet import SheetOptions

# Rows that differ in one of these are not the same case at the same moment.
_KEY_ROLES = ("benchmark", "params", "unit", "commit", "commit_date", "measured_at", "machine", "env", "run_id")


@dataclass(frozen=True)
class Columns:
    roles: dict[str, int]  # a stored column's name -> its position
    parameters: dict[str, int]
    values: list[ValueColumn]
    benchmark: str | None  # where no column names it
    statuses: Mapping[str, str]  # the sheet's own words for them
    filled: Sequence[int]  # a row that leaves one of these blank is no measurement
    merged: list[int]  # ignored, although rows of one case differ in them

    @property
    def used(self) -> set[int]:
        return {*self.roles.values(), *self.parameters.values(), *(value.position for value in self.values)}


def has_what_is_needed(header: Header, options: SheetOptions) -> bool:
    if titles := [*(options.values or ()), *(options.axes or ())]:
        return len(header.titles) > 1 and all(
            one in header.titles or header.position(one) is not None for one in titles
        )
    roles = roles_of(header.names)
    return "value" in roles and ("benchmark" in roles or header.position(options.name or "\0") is not None)


def settle(
    header: Header, sample: Sample, options: SheetOptions, file_name: str, known: KnownColumns | None = None
) -> Columns:
    name = header.position(options.name) if options.name else None
    axes = [_position(header, sample, title, "--axes") for title in options.axes or ()]
    stated = [_position(header, sample, title, "--value") for title in options.values or ()]
    named = [*axes, *stated, *([] if name is None else [name])]
    if len(set(named)) < len(named):
        raise header.question("one column is named twice", COLUMNS_REMEDY)
    if known:
        options = options if stated else replace(options, unit=known.unit or options.unit)
        stated = stated or [known.value]
        axes = [at for at in known.axes if at not in named] if options.axes is None else axes
    roles = _roles(header, [*named, *axes, *stated], known) | ({} if name is None else {"benchmark": name})
    titled = roles.pop("value", None)
    free = [at for at, title in enumerate(header.titles) if title and at not in (*named, *axes, *roles.values())]

    plot = [] if "benchmark" in roles or stated else plotted(header, sample, free, titled, options)
    positions = stated or plot or [sole_value(header, sample, titled)]
    roles = {role: at for role, at in roles.items() if at not in positions}
    free = [at for at in free if at not in positions]
    needs_units = bool(stated or plot) and "unit" not in roles
    values = value_columns(header, sample, positions, options, is_plot=bool(plot), needs_units=needs_units)

    has_text = any(map(sample.is_text, free))
    if name is None and options.name and not _is_the_name_itself(header, roles, options, has_text=has_text):
        _position(header, sample, options.name, "--name")
    if "benchmark" not in roles and not plot and not options.names_columns and has_text:
        remedy = "Name it with --name, or leave it to the file's name and give only --axes A,B"
        raise header.question("no title says which column names the benchmark", remedy)

    key = [at for role, at in roles.items() if role in _KEY_ROLES]
    is_listed, infers = "params" in roles, options.axes is None and not known
    if infers and (plot or not is_listed):
        axes = unstated_axes(header, sample, key, free, positions[0], options, is_plot=bool(plot))
    ignored = [at for at in (*free, *map(roles.get, TELLING_ROLES)) if at is not None and at not in axes]
    merged = [] if is_listed else merged_columns(header, sample, [*key, *axes], ignored, positions[0])
    if merged and infers:
        doubt = f"rows that differ in {header.listed(merged)} may be different cases, or repeats of one"
        raise header.question(doubt, AXES_REMEDY)

    if options.names_columns or known:
        roles = {
            role: at for role, at in roles.items() if role in _KEY_ROLES or header.names.count(header.names[at]) == 1
        }
    for at in () if known else {*roles.values(), *axes, *([] if stated or plot else positions)} - set(named):
        if header.names.count(header.names[at]) > 1 and (at not in axes or header.titles.count(header.titles[at]) > 1):
            raise BadInputError(
                f"line {header.line}: two columns are called {header.titles[at]!r:.60}. Rename or delete one"
            )
    parameters = {header.parameter_name(at): at for at in axes}
    if len(parameters) < len(axes) or known:
        parameters = {header.titles[at]: at for at in axes}
    if "provider" in parameters and values[0].provider:
        raise header.question("the axis `provider` would hide the implementations' names", AXES_REMEDY)
    benchmark = None if "benchmark" in roles else options.name or options.twin or file_name
    merged = [at for at in merged if sample.is_round(at)]
    statuses, filled = (known.statuses, known.filled) if known else ({}, ())
    return Columns(roles, parameters, values, benchmark, statuses, filled, merged)


def _roles(header: Header, named: Sequence[int], known: KnownColumns | None) -> dict[str, int]:
    roles = roles_of(["" if at in named else one for at, one in enumerate(header.names)])
    if roles.keys() >= {"params", "run_id"}:
        # Only in an export, so that a column added to the store never changes how someone else's sheet is read.
        later = set(writing.COLUMNS) - NAMES.keys()
        roles |= {title: at for at, title in enumerate(header.titles) if title in later and at not in named}
    overruled = {**roles, **(known.roles if known else {})}
    return {role: at for role, at in overruled.items() if at is not None and at not in named}


def _is_the_name_itself(header: Header, roles: Mapping[str, int], options: SheetOptions, *, has_text: bool) -> bool:
    """And no mistyped title, which would merge the benchmarks that the column names."""
    titles = [title.casefold() for title in header.titles]
    is_near = difflib.get_close_matches((options.name or "").casefold(), titles, cutoff=0.7)
    return "benchmark" not in roles and not (has_text and (options.axes is None or is_near))


def _position(header: Header, sample: Sample, title: str, option: str) -> int:
    """Columns that have the same title and the same cells are one."""
    copies = [at for at, own in enumerate(header.titles) if own == title]
    position = copies[0] if len({tuple(sample.cells(at)) for at in copies}) == 1 else header.position(title)
    if position is None:
        raise header.question(f"{option}: {title!r:.60} is not the title of exactly one column", "Name one of them")
    return position
