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
# 40% of the distances between two standard normal draws are below sqrt(2) times the normal's 70% point, 0.5244.
_LOW_QUANTILE, _LOW_DIFFERENCE = 0.4, 0.7416
# What `full_noise` and `noise_under_spikes` would make of standard normal noise without these divisors.
_CAPPED_SCATTER = 0.80
_CAPPED_RESIDUALS = 0.64
# An estimate from n points is raised by this over n: from few, it is too often far too low.
_FEW_POINTS = 4
_BLOCK = 60
_LARGEST_EXPONENT = 709.0  # of a float


class Scale:
    """Maps values to where equal ratios are equal distances: logarithms, or asinh if a value is not positive."""

    def __init__(self, values: Floats) -> None:
        self._knee: float | None = None
        if values.min() <= 0:
            sizes = np.sort(np.abs(values[values != 0])) if values.any() else np.ones(1)
            # The typical size, but not so far below the largest that their ratio overflows.
            self._knee = max(float(sizes[len(sizes) // 2]), float(sizes[-1]) * 1e-100)

    def forward(self, values: Floats) -> Floats:
        return np.log(values) if self._knee is None else np.arcsinh(values / self._knee)

    def least_shift(self, threshold: float) -> float:
        """No more than what a change of `threshold` comes to, at half of the typical size and above."""
        return math.log1p(threshold) * (1 if self._knee is None else 0.4)

    def back(self, level: float) -> float:
        level = min(max(level, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
        return math.exp(level) if self._knee is None else math.sinh(level) * self._knee


def median(values: Floats) -> float:
    """Ten times as fast as NumPy's on the few dozen values that it is called with, many thousand times."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def running_median(levels: Floats) -> Floats:
    """Over five points, which removes spikes of one or two and keeps a level that lasts for three."""
    medians = np.sort(sliding_window_view(levels, 5), axis=1)[:, 2]
    return np.concatenate([medians[[0, 0]], medians, medians[[-1, -1]]])


def despiked(levels: Floats, noise: Floats | float) -> Floats:
    smooth = running_median(levels)
    return np.clip(levels, smooth - 2 * noise, smooth + 2 * noise)


def local_noise(levels: Floats) -> Floats:
    """The standard deviation around each point, from the closest neighbours: every spike spoils two distances."""
    if len(levels) < 2:
        return np.full(len(levels), LEAST_NOISE)
    differences = np.abs(np.diff(levels))
    size = min(_BLOCK, len(differences))
    blocks = np.sort(sliding_window_view(differences, size)[:: max(size // 2, 1)], axis=1)
    centres = size / 2 + np.arange(len(blocks)) * (size // 2)
    noise: Floats = np.interp(np.arange(len(levels)), centres, blocks[:, int(size * _LOW_QUANTILE)]) / _LOW_DIFFERENCE
    return np.maximum(noise, LEAST_NOISE)


def scatter(levels: Floats) -> Floats:
    """Each point's squared distance from the running median. Steps do not show in it."""
    return (levels - running_median(levels)) ** 2


def full_noise(squares: Floats) -> float:
    """The standard deviation behind some of `scatter`: rare spikes count for little, frequent flips in full."""
    return _capped_deviation(squares, 0.88, _CAPPED_SCATTER) * (1 + _FEW_POINTS / len(squares))


def noise_under_spikes(residuals: Floats) -> float:
    """The standard deviation of the closest 60%, whatever the others do."""
    return _capped_deviation(residuals**2, 0.6, _CAPPED_RESIDUALS)


def _capped_deviation(squares: Floats, quantile: float, of_standard_normal: float) -> float:
    ordered = np.sort(squares)
    capped = np.minimum(ordered, ordered[round(quantile * (len(ordered) - 1))])
    return max(math.sqrt(capped.sum() / len(capped)) / of_standard_normal, LEAST_NOISE)
