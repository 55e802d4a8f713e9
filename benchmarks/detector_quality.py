"""Scores `find_steps` on steps planted in real noise, and on the shapes that real histories take.

    python benchmarks/detector_quality.py STORE... [--series 400] [--seed 0]

The noise is flat stretches of the histories in the given stores; `perf-history import` makes one from an asv tree.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from perf_history import find_steps, load
from perf_history.analysis.steps.noise import Floats
from perf_history.model.measurement import SERIES_COLUMNS

MARGIN = 5  # points between a found step and the planted one that it matches
THRESHOLD = 0.02  # planted steps start at 3%
SHORTEST_STRETCH, LONGEST_STRETCH = 35, 100

Labelled = tuple[Floats, list[int]]  # logarithms, and where steps were planted
Planter = Callable[[Floats, np.random.Generator], Labelled]


def spread(levels: Floats) -> float:
    """The standard deviation of normal noise with the same range from the 10th to the 90th percentile."""
    return float(np.ptp(np.percentile(levels, [10, 90]))) / 2.563


def flat_stretches(store: Path) -> Iterator[Floats]:
    """Flat without asking the detector: the medians of every ten points in a row stay within 1% or two deviations."""
    rows = load(store).query("status == 'ok' and value > 0").sort_values("commit_date")
    for _, series in rows.groupby(SERIES_COLUMNS)["value"]:
        levels = np.log(series.to_numpy())
        for start in range(0, len(levels) - SHORTEST_STRETCH + 1, 10):
            stretch = levels[start : start + LONGEST_STRETCH]
            medians = np.median(np.lib.stride_tricks.sliding_window_view(stretch, 10), axis=1)
            noise = spread(np.diff(stretch)) / math.sqrt(2)
            if np.ptp(medians) <= max(0.01, 2 * noise) and noise < 0.15:
                yield stretch - np.median(stretch)


def planted(noise: Floats, indices: list[int], rng: np.random.Generator, clear: bool = False) -> Floats:
    """Steps of 3% to 50% and three deviations or more, or `clear` ones of 10% and six. Seven in ten are upward."""
    least, deviations = (0.1, 6) if clear else (0.03, 3)
    levels = noise.copy()
    for index in indices:
        size = math.exp(rng.uniform(math.log(least), math.log(0.5)))
        levels[index:] += max(math.log1p(size), deviations * spread(noise)) * (1 if rng.random() < 0.7 else -1)
    return levels


def places(length: int, count: int, apart: int, rng: np.random.Generator) -> list[int]:
    count = min(count, length // apart - 1)
    slack = np.sort(rng.integers(0, length - apart * (count + 1) + 1, count))
    return [int(extra) + apart * (number + 1) for number, extra in enumerate(slack)]


def with_spikes(levels: Floats, count: int, rng: np.random.Generator) -> Floats:
    for start in places(len(levels), count, 5, rng):
        levels[start : start + int(rng.integers(1, 3))] += rng.uniform(0.2, 1.5)
    return levels


def clean(noise: Floats, rng: np.random.Generator) -> Labelled:
    indices = [] if rng.random() < 1 / 3 else places(len(noise), int(rng.integers(1, 4)), 12, rng)
    return planted(noise, indices, rng), indices


def short_levels(noise: Floats, rng: np.random.Generator) -> Labelled:
    indices = places(len(noise), 5, 4, rng)
    return planted(noise, indices, rng, clear=True), indices


def near_the_end(noise: Floats, rng: np.random.Generator) -> Labelled:
    indices = [len(noise) - int(rng.integers(3, 7))]
    return planted(noise, indices, rng, clear=True), indices


def reverted(noise: Floats, rng: np.random.Generator) -> Labelled:
    (index,) = places(len(noise), 1, 12, rng)
    levels = planted(noise, [index], rng, clear=True)
    levels[index + 3 :] = noise[index + 3 :]
    return levels, [index, index + 3]


def spiking(noise: Floats, rng: np.random.Generator) -> Labelled:
    levels, indices = clean(noise, rng)
    return with_spikes(levels, 3, rng), indices


def wandering(noise: Floats, rng: np.random.Generator) -> Labelled:
    """A slow swing of one deviation each way, under the steps."""
    levels, indices = clean(noise, rng)
    return levels + spread(noise) * np.sin(np.arange(len(noise)) / rng.uniform(5, 15) + rng.uniform(0, 7)), indices


def flipping(mean_stay: float) -> Planter:
    def plant(noise: Floats, rng: np.random.Generator) -> Labelled:
        side = np.cumsum(rng.random(len(noise)) < 1 / mean_stay) % 2
        return clean(noise + side * rng.uniform(0.08, 0.3), rng)

    return plant


def troubled(noise: Floats, rng: np.random.Generator) -> Labelled:
    """Clear steps, as people report them, anywhere in a series that also drifts, flips by 10% and spikes."""
    places_of_steps = places(len(noise), 2, 3, rng)
    drift = np.cumsum(rng.normal(0, 0.003, len(noise)))
    levels = planted(noise + drift + 0.1 * (rng.random(len(noise)) < 0.25), places_of_steps, rng, clear=True)
    return with_spikes(levels, 1, rng), places_of_steps


SCENARIOS: dict[str, Planter] = {
    "clean steps": clean,
    "clear levels of 4 points or more": short_levels,
    "clear, 3 to 6 points from the end": near_the_end,
    "clear, reverted after 3": reverted,
    "with spikes": spiking,
    "on a slow swing": wandering,
    "flipping at random": flipping(2),
    "flipping, stays of 4": flipping(4),
    "clear steps amid drift, flips and a spike": troubled,
}


def matches(labels: list[int], found: list[int]) -> int:
    unmatched = list(found)
    for label in labels:
        if near := [index for index in unmatched if abs(index - label) <= MARGIN]:
            unmatched.remove(near[0])
    return len(found) - len(unmatched)


def score(examples: list[Labelled]) -> str:
    results = [(labels, find_steps(np.exp(levels), THRESHOLD)) for levels, labels in examples]
    hits = sum(matches(labels, found) for labels, found in results)
    labelled, reported = (sum(map(len, column)) for column in zip(*results, strict=True))
    flat = [bool(found) for labels, found in results if not labels]
    alarmed = f"{sum(flat)} of {len(flat)}" if flat else ""
    return f"{hits / max(reported, 1):.3f} | {hits / labelled:.3f} | {2 * hits / (labelled + reported):.3f} | {alarmed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stores", nargs="+", type=Path)
    parser.add_argument("--series", type=int, default=400, help="for each scenario")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pools = [pool for store in arguments.stores if (pool := list(flat_stretches(store)))]
    if not pools:
        parser.error(f"these stores hold no flat stretch of {SHORTEST_STRETCH} commits")
    print(f"{sum(map(len, pools))} flat stretches\n")
    print("| scenario | precision | recall | F1 | flat series alarmed |\n|---|--:|--:|--:|--:|")
    for name, plant in SCENARIOS.items():
        rng = np.random.default_rng(arguments.seed)
        # Each store gives as many series, however large it is.
        noises = [pool[rng.integers(len(pool))] for pool in pools for _ in range(arguments.series // len(pools))]
        print(f"| {name} | {score([plant(noise, rng) for noise in noises])} |")


if __name__ == "__main__":
    main()
