"""The spread between the rounds of one run, which stands in for the noise of a series with little history."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from perf_history.model.case import SeriesKey
from perf_history.model.measurement import SERIES_COLUMNS, typical

COLUMNS = (*SERIES_COLUMNS, "samples", "disturbance", "verification")
# The benchmark's other shapes weigh as much as this many of a shape's own degrees of freedom: three runs' worth.
_WEIGHT_OF_FAMILY = 6


def round_spreads(rows: pd.DataFrame) -> dict[SeriesKey, float]:
    """For each series that has runs of several rounds, the standard deviation of a round's logarithm."""
    deviations: dict[SeriesKey, list[float]] = defaultdict(list)
    # Paired rounds that were too noisy to settle an alert must not make it vanish.
    calm = rows[rows.filter(["disturbance", "verification"]).isna().all(axis="columns")]
    for *key, rounds in calm[[*SERIES_COLUMNS, "samples"]].dropna(subset="samples").itertuples(index=False):
        medians = [typical(np.asarray(samples).tolist()) for samples in rounds if len(rounds) > 1 and len(samples)]
        if len(medians) > 1 and all(0 < value < math.inf for value in medians):
            deviations[SeriesKey(*key)] += np.abs(np.diff(np.log(medians))).tolist()

    families: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for series, own in deviations.items():
        families[series[:3]] += own
    of_family = {family: _spread(differences) for family, differences in families.items()}
    return {
        series: math.sqrt(
            (len(own) * _spread(own) ** 2 + _WEIGHT_OF_FAMILY * of_family[series[:3]] ** 2)
            / (len(own) + _WEIGHT_OF_FAMILY)
        )
        for series, own in deviations.items()
    }


def _spread(differences: list[float]) -> float:
    """Two normal draws are 2 / sqrt(pi) standard deviations apart on average. One bad round sways this but little."""
    return sum(differences) / len(differences) * math.sqrt(math.pi) / 2
