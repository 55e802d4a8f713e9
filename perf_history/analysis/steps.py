"""Finds the lasting changes of level in one series."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from perf_history.analysis.boundary import REACH, Boundary, plausible_places
from perf_history.analysis.noise import Floats, Scale, median
from perf_history.analysis.segmentation import segment

# Shifts down to this share of the threshold are followed, because they can add up to it.
_CREEP_SHARE = 0.25
# A regression and its revert may happen twice. A series that changes sides this often flips by itself.
_FLIPS = 5
# A stay this many times as long as any other at its level is no flip.
_LASTING_STAY = 3
# A slope must fit better than a step by this many variances: odds of e^3, or 20, to 1.
_SLOPE_MARGIN = 6.0


@dataclass(frozen=True)
class Step:
    """A change of level, on the scale of `noise.Scale`."""

    index: int  # of the first point after it
    earliest: int  # `earliest` to `latest` are the indices that fit almost as well; for creep, those that it spans
    latest: int
    before: float
    after: float
    gradual: bool = False
    borrowed: bool = False  # too faint by itself; another shape of the benchmark showed where to look

    @property
    def shift(self) -> float:
        return self.after - self.before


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
    return [int(measured[step.index]) for step in steps_in(levels, math.log1p(threshold))]


def steps_in(levels: Floats, least_shift: float, noise_floor: float = 0.0) -> list[Step]:
    boundaries = segment(levels, max(least_shift * _CREEP_SHARE, 1e-9), noise_floor)
    edges = [0, *(boundary.index for boundary in boundaries), len(levels)]
    pieces = [_describe(levels, *piece) for piece in zip(edges, boundaries, edges[2:], strict=False)]
    return _without_flips(list(_with_creep_added_up(pieces, least_shift)), len(levels))


def _describe(levels: Floats, start: int, boundary: Boundary, stop: int) -> Step:
    earliest, _, latest = plausible_places(levels, start, boundary, stop)
    index, before = boundary.index, boundary.before
    step = Step(index, min(earliest, index), max(latest, index), before, before + boundary.shift)
    first, last = max(start, index - REACH), min(stop, index + REACH)
    if ramp := _fit_ramp(levels[first:last], index - first, boundary.noise):
        return replace(step, earliest=first + ramp[0] + 1, latest=first + ramp[1], gradual=True)
    return step


def _fit_ramp(levels: Floats, index: int, noise: float) -> tuple[int, int] | None:
    """The ends of a slope around `index`, if one fits clearly better than a step."""
    places = np.arange(len(levels))

    def misfit(shape: Floats) -> float:
        centred = shape - shape.mean()
        residuals = levels - centred * (centred @ levels / (centred @ centred))
        return float(np.minimum(((residuals - median(residuals)) / noise) ** 2, 9).sum())

    ends = [(max(index - half, 0), min(index + half, len(levels)) - 1) for half in (6, 12, 25, REACH)]
    misfits = {(low, high): misfit(np.clip(places, low, high).astype(np.float64)) for low, high in set(ends)}
    best = min(ends, key=misfits.__getitem__)
    return best if misfits[best] + _SLOPE_MARGIN < misfit((places >= index).astype(np.float64)) else None


def _with_creep_added_up(pieces: list[Step], least_shift: float) -> Iterator[Step]:
    def kind(piece: Step) -> tuple[bool, bool]:
        return not piece.gradual and abs(piece.shift) >= least_shift, piece.shift > 0

    for (stands_alone, _), members in groupby(pieces, kind):
        run = list(members)
        if stands_alone:
            yield from run
            continue
        totals = np.cumsum([piece.shift for piece in run])
        if abs(totals[-1]) >= least_shift:
            crossing = run[int(np.argmax(np.abs(totals) >= least_shift))]
            before = run[0].before
            yield Step(crossing.index, run[0].earliest, run[-1].latest, before, before + totals[-1], gradual=True)


def _without_flips(steps: list[Step], length: int) -> list[Step]:
    """Drops each run of steps that goes back and forth between two levels, unless it ends in a lasting stay."""
    chains = [[step] for step in steps[:1]]
    for previous, step in pairwise(steps):
        if abs(previous.shift + step.shift) < 0.35 * max(abs(previous.shift), abs(step.shift)):
            chains[-1].append(step)
        else:
            chains.append([step])
    stays = dict(zip(steps, np.diff([*(step.index for step in steps), length]).tolist(), strict=True))
    kept: list[Step] = []
    for chain in chains:
        if len(chain) < _FLIPS:
            kept += chain
            continue
        for place, step in enumerate(chain):
            is_away = place % 2 == 0
            if is_away and stays[step] >= _LASTING_STAY * max(
                stays[other] for other in chain[::2][:50] if other != step
            ):
                kept += chain[place : place + 2]
    return kept
