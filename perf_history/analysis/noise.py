"""How much a series moves when nothing has changed."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]

# Stands in for the noise of exact counts, so that any change in them is significant and nothing divides by zero.
LEAST_NOISE = 1e-6
# The median of |a - b| for two standard normal draws: sqrt(2) times the third quartile, 0.6745.
_MEDIAN_DIFFERENCE = 0.9539
# Differences are capped at this quantile. Rare spikes and steps then count for little, frequent flips in full.
_CAPPED_QUANTILE = 0.85
# The root mean square of |a - b| for two standard normal draws, under that cap.
_CAPPED_DIFFERENCE = 1.233
_BLOCK = 40


class Scale:
    """Maps values to where equal ratios are equal distances: logarithms, or asinh if a value is not positive."""

    def __init__(self, values: Floats) -> None:
        self._knee = None if values.min() > 0 else median(np.abs(values[values != 0])) if values.any() else 1.0

    def forward(self, values: Floats) -> Floats:
        return np.log(values) if self._knee is None else np.arcsinh(values / self._knee)

    def back(self, level: float) -> float:
        return math.exp(level) if self._knee is None else math.sinh(level) * self._knee


def median(values: Floats) -> float:
    """Ten times as fast as NumPy's on the few dozen values that it is called with, many thousand times."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def running_median(levels: Floats) -> Floats:
    """Over five points, which removes spikes of one or two and keeps a level that lasts for three."""
    medians = np.sort(sliding_window_view(levels, 5), axis=1)[:, 2]
    return np.concatenate([medians[[0, 0]], medians, medians[[-1, -1]]])


def core_noise(levels: Floats) -> Floats:
    """The standard deviation around each point, of the well-behaved half of the points."""
    differences = np.abs(np.diff(levels))
    size = min(_BLOCK, len(differences))
    blocks = np.sort(sliding_window_view(differences, size)[:: max(size // 2, 1)], axis=1)
    centres = size / 2 + np.arange(len(blocks)) * (size // 2)
    noise: Floats = np.interp(np.arange(len(levels)), centres, blocks[:, size // 2]) / _MEDIAN_DIFFERENCE
    return np.maximum(noise, LEAST_NOISE)


def differences_within(*stretches: Floats) -> Floats:
    """Between neighbours and next neighbours: neighbours alone are often measured in one sitting, and too alike."""
    return np.concatenate([stretch[lag:] - stretch[:-lag] for stretch in stretches for lag in (1, 2)])


def full_noise(differences: Floats) -> float:
    """The standard deviation behind these differences, with frequent spikes and flips counted in."""
    if not len(differences):
        return LEAST_NOISE
    squares = np.sort(differences * differences)
    capped = np.minimum(squares, squares[int(_CAPPED_QUANTILE * (len(squares) - 1) + 0.5)])
    return max(math.sqrt(capped.sum() / len(capped)) / _CAPPED_DIFFERENCE, LEAST_NOISE)
