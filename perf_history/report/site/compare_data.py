"""The data of the Compare page: the values that `compare` takes, by commit, so that two commits load quickly."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, pairwise

import numpy as np

from perf_history.analysis.history.points import UNKNOWN, codes_of
from perf_history.analysis.history.series import History, points_of
from perf_history.analysis.steps.noise import Indices
from perf_history.report.site import packing
from perf_history.report.site.contents import (
    Contents,
    Track,
    case_label,
    commit_document,
    owners_of,
    tracks_of,
)
from perf_history.report.site.packing import Document
from perf_history.report.site.readings import Readings
from perf_history.system.commits import short

_VALUES_IN_A_BLOCK = 20_000
# The page says where these differ, which takes their codes alone.
_SETUP = ("kernel_hash", "benchmark_version", "workload_version", "method", "toolchain", "disturbance")


def commits_document(contents: Contents, off_branch: History | None, tags: Mapping[str, Sequence[str]]) -> Document:
    """The measured commits, and the branch's tags. Commits off the branch take the positions after its last."""
    commits = []
    for history, tracks, offset in _parts(contents, off_branch):
        positions = sorted({position for track in tracks for position in track.positions.tolist()})
        commits += [commit_document(history.timeline.entries[position], offset + position) for position in positions]
    entries = contents.history.timeline.entries
    tagged = [
        {"name": name, "position": position, "short": short(entry.hash)}
        for position, entry in enumerate(entries)
        for name in tags.get(entry.hash, ())
    ]
    return {"commits": packing.table(commits), "branchLength": len(entries), "tags": tagged}


def compare_documents(contents: Contents, off_branch: History | None) -> Iterator[tuple[str, Document]]:
    """Blocks of consecutive commits of one track, and then their index."""
    cases: dict[tuple[str, str, str], int] = {}
    case_records: list[Document] = []
    blocks: dict[tuple[str, str], list[Document]] = {}
    min_deltas: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)  # they depend on the machine's timer
    file_names = (f"values-{number}" for number in count())
    for history, tracks, offset in _parts(contents, off_branch):
        readings = Readings(history) if history is off_branch else contents.readings
        for track in tracks:
            numbers = []
            for series in track.series:
                benchmark, params, unit = key = series.key.benchmark, series.key.params, series.unit
                if key not in cases:
                    cases[key] = len(cases)
                    names = {"benchmark": benchmark, "key": params, "label": case_label(params), "unit": unit}
                    limits = {
                        "higherIsBetter": int(series.limits.higher_is_better),
                        "threshold": series.limits.threshold,
                    }
                    case_records.append(names | limits)
                if series.limits.min_delta:
                    min_deltas[track.machine, track.env][cases[key]] = series.limits.min_delta
                numbers.append(cases[key])
            for positions, block in _blocks(history, readings, track, numbers, offset):
                name = next(file_names)
                blocks.setdefault((track.machine, track.env), []).append({"name": name, "positions": positions})
                yield name, block

    changes = [
        {
            "track": list(blocks).index((case.key.machine, case.key.env)),
            "case": cases[case.key.benchmark, case.key.params, case.series.unit],
            "position": case.span.last,
            "alert": alert.id,
            "direction": case.direction,
            "state": case.state,
        }
        for alert in contents.alerts
        for case in alert.cases
    ]
    index = [
        {"machine": machine, "env": env, "blocks": own, "minDeltas": min_deltas[machine, env]}
        for (machine, env), own in blocks.items()
    ]
    yield "compare", {"tracks": index, "cases": packing.table(case_records), "changes": packing.table(changes)}


def _parts(contents: Contents, off_branch: History | None) -> Iterator[tuple[History, list[Track], int]]:
    yield contents.history, contents.tracks, 0
    if off_branch is not None:
        yield off_branch, tracks_of(off_branch), len(contents.history.timeline.entries)


def _blocks(
    history: History, readings: Readings, track: Track, cases: list[int], offset: int
) -> Iterator[tuple[Document, Document]]:
    points = points_of(track.series)
    case = np.array(cases, np.int32)[owners_of(track.series)]
    order = np.argsort(history.points.position[points], kind="stable")
    points, case = points[order], case[order]
    position: Indices = history.points.position[points]
    codes = {name: codes_of(history.rows[name]) for name in ("status", *_SETUP)}
    # A run that kept no kernels hashed their source with its comments. Only the others get an odd code.
    hashes, has_kernels = codes["kernel_hash"].astype(np.int32), codes_of(history.rows["kernels"]) != UNKNOWN
    codes["kernel_hash"] = np.where(hashes == UNKNOWN, UNKNOWN, 2 * hashes + has_kernels)
    statuses = history.rows["status"].cat.categories.tolist()
    starts = np.unique(np.searchsorted(position, position[::_VALUES_IN_A_BLOCK])).tolist()
    for start, stop in pairwise([*starts, len(points)]):
        rows = readings.newest_rows[points[start:stop]]
        columns = {
            "position": packing.numbers(position[start:stop] + offset),
            "case": packing.indices(case[start:stop]),
            "value": packing.numbers(readings.newest_values[points[start:stop]]),
            "status": packing.texts(codes["status"][rows], statuses),
            **{name: packing.indices(codes[name][rows].astype(np.int32)) for name in _SETUP},
            "readings": readings.of(points[start:stop], lambda name, row: int(codes[name][row])),
        }
        yield packing.indices(np.unique(position[start:stop]) + offset), columns
