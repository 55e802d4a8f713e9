"""Tools whose sheets are read like any other, once it is known what their columns hold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from perf_history.formats.csv.axes import Sample, is_remark, names_a_run
from perf_history.formats.csv.header import Header, name_and_unit, roles_of

_PROFILED = {"calls", "instances", "percentage", "time", "total_duration", "total_time"}
_PROFILED |= {"average", "avg", "med", "min", "max", "std_dev"}


@dataclass(frozen=True)
class KnownColumns:
    """By their positions. The user's options overrule them."""

    value: int
    axes: Sequence[int] = ()
    unit: str | None = None
    roles: Mapping[str, int | None] = field(default_factory=dict)  # None where the title would mislead
    statuses: Mapping[str, str] = field(default_factory=dict)
    filled: Sequence[int] = ()  # the tool never leaves these blank, as a row of totals does


def known_columns(header: Header, sample: Sample) -> KnownColumns | None:
    if find := _tool_of(header):
        known = find(header, sample)
        # People add such columns to keep several runs in one sheet.
        axes = [at for at in known.axes if not names_a_run(header, at) and header.names[at] != "machine"]
        return replace(known, axes=axes, filled=[at for at in known.filled if any(sample.cells(at))])
    return None


def is_of_a_known_tool(header: Header) -> bool:
    return _tool_of(header) is not None


def _tool_of(header: Header) -> Callable[[Header, Sample], KnownColumns] | None:
    """Axes are known by where they stand, so a sheet whose columns were moved is like any other."""
    for marks, find in _TOOLS:
        found = [name for name in dict.fromkeys(header.names) if name in marks]
        if (set(found) if isinstance(marks, set) else found) == marks:
            return find
    return None


def _summary(value: str) -> Callable[[Header, Sample], KnownColumns]:
    """A profiler's has a row for each kernel. A column that it does not measure tells the rows of one kernel apart."""

    def find(header: Header, sample: Sample) -> KnownColumns:
        others = (at for at, name in enumerate(header.names) if name not in _PROFILED and not is_remark(header, at))
        taken = roles_of(header.names).values()
        return KnownColumns(header.names.index(value), [at for at in others if at not in taken and sample.is_round(at)])

    return find


def _nvbench(header: Header, sample: Sample) -> KnownColumns:
    """The first benchmark's axes stand before `Skipped`. Those of the others follow its summaries, among their own."""
    at = header.names.index
    value = at("gpu_time" if "gpu_time" in header.names else "cpu_time")
    timed = next((row for row, cell in enumerate(sample.cells(at("cpu_time"))) if cell), 0)
    # A unit marks a summary, or the second spelling of a power of two.
    later = [
        one
        for one in range(at("skipped") + 1, len(header.titles))
        if not any(sample.cells(one)[timed : timed + 1]) and not name_and_unit(header.titles[one])[1]
        if header.titles[one] not in ("Samples", "Batch", "Noise")
    ]
    axes = [one for one in range(at("device_name") + 1, at("skipped")) if not header.titles[one].endswith("(pow2)")]
    axes += filter(sample.is_round, later)
    # A run has one row for each case, and nvbench writes what it measures with all its digits.
    case = [at("benchmark"), at("device"), *(one for one in range(len(header.names)) if names_a_run(header, one))]
    for one in later:
        is_typed = sample.is_spelt(one, r"[^.]*(\.\d{1,5})?")
        if is_typed and sample.distinct([*case, *axes, one]) > sample.distinct([*case, *axes]):
            axes.append(one)
    roles = {"benchmark": at("benchmark"), "machine": at("device_name"), "status": at("skipped"), "samples": None}
    return KnownColumns(value, axes, roles=roles, statuses={"yes": "skipped", "no": ""}, filled=[at("skipped")])


def _cutlass(header: Header, _: Sample) -> KnownColumns:
    """Its `GB/s` are GiB/s. The bytes give the bandwidth."""
    at = header.names.index
    roles = {"benchmark": at("operation"), "status": at("disposition"), "bytes_moved": at("bytes")}
    statuses = {"incorrect": "wrong", "not_verified": "", "not_run": ""}
    statuses |= {"not_supported": "skipped", "invalid_problem": "skipped"}
    axes = [at("provider"), *range(at("status") + 1, at("bytes"))]
    return KnownColumns(at("runtime"), axes, "ms", {**roles, "bandwidth_gbs": None}, statuses)


def _flashinfer(header: Header, _: Sample) -> KnownColumns:
    at = header.names.index
    arguments = range(at("tb_per_sec") + 1, len(header.names))
    axes = [one for one in arguments if not is_remark(header, one) and "repro_command" not in header.names[one]]
    backend = [one for one in axes if header.names[one] == "backend"]
    return KnownColumns(at("median_time"), axes, "ms", {"benchmark": at("routine")}, filled=backend)


_TOOLS: list[tuple[Collection[str], Callable[[Header, Sample], KnownColumns]]] = [
    ({"name", "calls", "percentage", "average"}, _summary("average")),  # rocprof
    ({"name", "instances", "total_time", "med"}, _summary("med")),  # nsys
    (["benchmark", "device", "device_name", "skipped", "cpu_time"], _nvbench),
    (["provider", "operation_kind", "operation", "disposition", "status", "bytes", "runtime"], _cutlass),
    (["routine", "median_time", "std_time", "tb_per_sec"], _flashinfer),
]
