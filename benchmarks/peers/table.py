"""An operator's timings as a Markdown table, in microseconds."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from benchmarks.peers.comparison import OURS, Timing


def table(timings: Sequence[Timing], peak_gbs: float) -> str:
    names = list(dict.fromkeys(name for timing in timings for name in timing.seconds))
    rows = [_row(timing, names, peak_gbs) for timing in timings]
    if len(timings) > 1:
        shared = [name for name in names if all(name in timing.seconds for timing in timings)]
        means = {name: statistics.geometric_mean(timing.seconds[name] for timing in timings) for name in shared}
        rows.append({"shape": "geometric mean", **_times(means, names)})
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [_line(row.get(heading, "") for heading in headings) for row in rows]
    return "\n".join([_line(headings), "|---" * len(headings) + "|", *lines])


def _row(timing: Timing, names: Sequence[str], peak_gbs: float) -> dict[str, str]:
    ours = timing.seconds[OURS]
    row = {"shape": timing.shape, **_times(timing.seconds, names)}
    row["of peak"] = f"{timing.bytes_moved / ours / 1e9 / peak_gbs:.0%}" + "*" * timing.ends_in_l2
    if timing.flops:
        row["TFLOP/s"] = f"{timing.flops / ours / 1e12:.1f}"
    if timing.host_seconds:
        row["host cost"] = " / ".join(map(_microseconds, timing.host_seconds.values()))
    return row


def _times(seconds: Mapping[str, float], names: Sequence[str]) -> dict[str, str]:
    """The speed-up is over the fastest peer."""
    cells = {name: _microseconds(seconds[name]) if name in seconds else "" for name in names}
    if peers := [value for name, value in seconds.items() if name != OURS]:
        cells["speed-up"] = f"{min(peers) / seconds[OURS]:.2f}"
    return cells


def _microseconds(seconds: float) -> str:
    value = seconds * 1e6
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
