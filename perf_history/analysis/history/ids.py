"""Finds the ids that each alert had while less was measured, so that they go on naming it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from perf_history.analysis.history.alerts import Alert, alert_id
from perf_history.analysis.history.changes import Change
from perf_history.analysis.history.series import History
from perf_history.analysis.steps.boundary import REACH, SHORTEST_LEVEL


def with_earlier_ids(alerts: Sequence[Alert], history: History) -> list[Alert]:
    """An id names one alert: the one that has it now, else one that surely had it, else the nearest."""
    entries, taken = history.timeline.entries, {alert.id for alert in alerts}
    first_ids: dict[int, str] = {}
    claims: list[tuple[bool, int, str, int]] = []
    for number, alert in enumerate(alerts):
        case = min(alert.cases, key=lambda case: (case.place.last != alert.span.last, len(case.span)))
        held = _places_held(history, case)
        first_ids[number] = alert_id(entries[held[0]].hash, alert.direction) if held else alert.id
        for position in {*held, *_places_nearby(history, alert, case)}:
            name = alert_id(entries[position].hash, alert.direction)
            claims.append((position not in held, abs(position - alert.span.last), name, number))
        if case.remeasured is not None:
            for position in {case.remeasured, case.span.last, alert.span.last}:
                claims.append((False, 0, alert_id(entries[position].hash, alert.direction, of_setup=True), number))
    earlier: list[list[str]] = [[] for _ in alerts]
    for *_, name, number in sorted(claims):
        if name not in taken:
            taken.add(name)
            earlier[number].append(name)
    return [
        replace(alert, earlier_ids=tuple(ids), first_id=first_ids[number] if first_ids[number] in ids else alert.id)
        for number, (alert, ids) in enumerate(zip(alerts, earlier, strict=True))
    ]


def _places_held(history: History, case: Change) -> list[int]:
    """Each commit that was for a time the first measured one after the change. The earliest of those times is first."""
    points, own = history.points, case.series.points
    start = own.start + int(points.position[own].searchsorted(case.remeasured or case.span.last))
    nearby = np.arange(max(start - REACH, own.start), min(start + REACH, own.stop))
    times = history.rows["measured_at"].iloc[history.counted[points.row_edges[nearby]]].set_axis(nearby)
    if case.remeasured is not None:
        date = history.timeline.entries[case.span.last].date
        return [case.remeasured] if date and pd.notna(times[start]) and times[start] < date else []
    later, since = times.loc[start:], times.loc[: start - 1].min()
    is_held = (later < later.cummin().shift()) & (later >= since) if pd.notna(since) else []
    return list(points.position[later[is_held].index.to_numpy(dtype=np.intp)].tolist())[::-1]


def _places_nearby(history: History, alert: Alert, case: Change) -> Iterator[int]:
    """Where further points may have moved it from."""
    yield from (one.span.last for one in alert.cases)
    yield from (one.remeasured for one in alert.cases if one.remeasured is not None)
    if case.after is not None and case.remeasured is None:
        positions = history.points.position[case.series.points]
        first, best, last = positions.searchsorted([case.plausible.previous, case.span.last, case.plausible.last])
        slack = SHORTEST_LEVEL - 1 if first + 1 < last else 0
        yield from positions[max(first + 1 - slack, best - REACH, 0) : min(last + slack, best + REACH) + 1].tolist()
