"""The range in which a series' values usually lie, between the changes that were found in it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from perf_history.analysis.history.changes import Change
from perf_history.analysis.steps.noise import Floats, Indices, Scale, median

# Two standard deviations, in median absolute deviations of normal noise.
_HALF_WIDTH = 2 * 1.4826
_FEWEST_POINTS = 4
# A shorter level takes the noise of the whole series.
_FEWEST_FOR_OWN_NOISE = 12


class Band(NamedTuple):
    first: int  # a position, as is `last`
    last: int
    low: float
    high: float


def noise_bands(positions: Indices, values: Floats, changes: Iterable[Change]) -> list[Band]:
    """One for each level, in order. Creep has no level, and so no band."""
    is_ok = np.isfinite(values)
    positions, values = positions[is_ok], values[is_ok]
    if len(values) < _FEWEST_POINTS:
        return []
    scale = Scale(values)
    levels = scale.forward(values)
    stretches = _stretches(positions, changes)
    centres = [median(levels[stretch]) for stretch in stretches]
    deviations = [np.abs(levels[stretch] - centre) for stretch, centre in zip(stretches, centres, strict=True)]
    # A lone point is its own median, which says nothing about noise.
    telling = [own for own in deviations if len(own) > 1]
    if not telling:
        return []
    pooled = median(np.concatenate(telling))
    bands = []
    for stretch, centre, own in zip(stretches, centres, deviations, strict=True):
        half = _HALF_WIDTH * (median(own) if len(own) >= _FEWEST_FOR_OWN_NOISE else pooled)
        first, last = int(positions[stretch.start]), int(positions[stretch.stop - 1])
        bands.append(Band(first, last, scale.back(centre - half), scale.back(centre + half)))
    return bands


def _stretches(positions: Indices, changes: Iterable[Change]) -> list[slice]:
    spans = sorted((change.span.previous, change.span.last) for change in changes if change.after is not None)
    starts = [0, *(int(np.searchsorted(positions, last)) for _, last in spans)]
    stops = [*(int(np.searchsorted(positions, previous, side="right")) for previous, _ in spans), len(positions)]
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]
