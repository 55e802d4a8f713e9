"""Finds the lasting changes of level in one series."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from perf_history.analysis.steps import creep
from perf_history.analysis.steps.boundary import Boundary, Signal
from perf_history.analysis.steps.flips import is_flip
from perf_history.analysis.steps.noise import Scale
from perf_history.analysis.steps.segmentation import segment
from perf_history.analysis.steps.step import Step

# Shifts down to this share of the threshold are followed, because they can add up to it.
_CREEP_SHARE = 0.25


def find_steps(values: Iterable[float | None], threshold: float = 0.05) -> list[int]:
    """The index of the first point after each lasting change of at least `threshold` (a fraction).

    None, NaN and infinite values are gaps. A level must last for three points. Slow creep is reported once, where it
    has added up to the threshold.
    """
    if not 0 <= threshold < math.inf:
        raise ValueError(f"threshold must be a fraction such as 0.05, not {threshold!r}")
    series = np.array(values if isinstance(values, np.ndarray) else list(values), dtype=np.float64)
    if series.ndim != 1:
        raise ValueError(f"values must be one series of numbers, not an array of shape {series.shape}")
    measured = np.flatnonzero(np.isfinite(series))
    if not len(measured):
        return []
    levels = Scale(series[measured]).forward(series[measured])
    return [int(measured[step.index]) for step in steps_in(Signal(levels), math.log1p(threshold))]


def steps_in(signal: Signal, least_shift: float) -> list[Step]:
    levels = signal.levels
    boundaries = segment(signal, max(least_shift * _CREEP_SHARE, 1e-9))
    edges = [0, *(boundary.index for boundary in boundaries), len(levels)]
    # pieces[i] lies between edges[i] and edges[i + 2].
    pieces = [_describe(signal, *piece, least_shift) for piece in zip(edges, boundaries, edges[2:], strict=False)]

    def kind(number: int) -> tuple[bool, bool]:
        piece = pieces[number]
        return not piece.gradual and piece.exceeds(least_shift), piece.shift > 0

    steps: list[Step] = []
    for (stands_alone, _), members in groupby(range(len(pieces)), kind):
        run = list(members)
        if stands_alone:
            steps += [
                pieces[number]
                for number in run
                if not is_flip(signal, edges[number], pieces[number], edges[number + 2])
            ]
        elif total := creep.added_up(
            levels, edges[run[0]], pieces[run[0] : run[-1] + 1], edges[run[-1] + 2], least_shift
        ):
            steps.append(total)
    return steps


def _describe(signal: Signal, start: int, boundary: Boundary, stop: int, least_shift: float) -> Step:
    earliest, _, latest = signal.places(start, boundary, stop)
    index, before = boundary.index, boundary.before
    step = Step(index, min(earliest, index), max(latest, index), before, before + boundary.shift, boundary.error)
    slope = creep.slope_around(signal.levels, start, boundary, stop, least_shift)
    return replace(step, earliest=slope[0], latest=slope[-1], gradual=True) if slope else step
