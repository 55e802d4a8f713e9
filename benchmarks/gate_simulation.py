"""Simulates whole gates through the real decision code, beside asv's rule and a plain threshold.

    python benchmarks/gate_simulation.py [--noise FILE] [--gates 1000]

FILE holds measured noise: a JSON list of cases, each with "rounds_us", a list of rounds of samples in microseconds.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from asv.commands.compare import _is_result_better
from asv_runner.statistics import compute_stats
from numpy.typing import NDArray

from perf_history.analysis.verdicts.ratio import Pair
from perf_history.analysis.verdicts.sequential import MAIN, ROUNDS_PER_BLOCK, settle
from perf_history.model.limits import LimitRules
from perf_history.model.methods import DEVICE_METHOD_PREFIX
from perf_history.model.units import SECONDS
from perf_history.report.table import format_table

CASES = 60
OPERATORS = 4
# What one side's round costs on an H100: a process with its CUDA context, and a profiler window per case.
PROCESS_S = 1.1
CASE_S = 0.022
ASV_FACTOR = 1.1
ASV_ROUNDS = 2

Samples = NDArray[np.float64]


@dataclass(frozen=True)
class NoisyCase:
    typical_s: float
    draw_round: Callable[[np.random.Generator], Samples]


def measured_noise(path: Path) -> list[NoisyCase]:
    """Each round is one of the file's processes, with its samples drawn again."""

    def case(rounds: Samples) -> NoisyCase:
        def draw(rng: np.random.Generator) -> Samples:
            return np.asarray(rounds[rng.integers(len(rounds)), rng.integers(rounds.shape[1], size=20)])

        return NoisyCase(float(np.median(rounds)), draw)

    return [case(np.array(entry["rounds_us"]) * 1e-6) for entry in json.loads(path.read_text())]


def rough_noise() -> list[NoisyCase]:
    """3% between rounds and 1% within; one round in 25 is 10% to 50% slower."""

    def case(typical_s: float) -> NoisyCase:
        def draw(rng: np.random.Generator) -> Samples:
            disturbance = rng.uniform(1.1, 1.5) if rng.random() < 0.04 else 1.0
            return typical_s * disturbance * np.exp(rng.normal(0, 0.03) + rng.normal(0, 0.01, size=20))

        return NoisyCase(typical_s, draw)

    return [case(float(typical_s)) for typical_s in np.geomspace(1.5e-6, 860e-6, 12)]


def wild_noise() -> list[NoisyCase]:
    """35% between rounds, at which no single case can be settled."""
    return [NoisyCase(1e-4, lambda rng: np.full(20, 1e-4 * rng.lognormal(0, 0.35)))]


@dataclass(frozen=True)
class Scenario:
    name: str
    noise: list[NoisyCase]
    threshold: float = 0.05
    slowdown: float = 1.0
    longer_than_s: float = 0.0
    slows_all: bool = False


class SimulatedGate:
    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self._rng, self._slowdown = rng, scenario.slowdown
        self._cases = [scenario.noise[index % len(scenario.noise)] for index in range(CASES)]
        eligible = [index for index, case in enumerate(self._cases) if case.typical_s > scenario.longer_than_s]
        self.slowed = eligible if scenario.slows_all else [int(rng.choice(eligible))]
        limits = LimitRules(scenario.threshold).for_case("", {}, SECONDS, DEVICE_METHOD_PREFIX)
        self._values: list[tuple[list[float], list[float]]] = [([], []) for _ in self._cases]
        self._pairs = [{MAIN: Pair(base, head, limits)} for base, head in self._values]

    def draw(self, case: int, is_head: bool) -> list[float]:
        factor = self._slowdown if is_head and case in self.slowed else 1.0
        samples: list[float] = (self._cases[case].draw_round(self._rng) * factor).tolist()
        return samples

    def measure_block(self, cases: list[int]) -> float:
        for case in cases:
            for side, values in enumerate(self._values[case]):
                values += [statistics.median(self.draw(case, side == 1)) for _ in range(ROUNDS_PER_BLOCK)]
        return 2 * ROUNDS_PER_BLOCK * (PROCESS_S + CASE_S * len(cases))

    def pairs(self, case: int) -> Mapping[str, Pair]:
        return self._pairs[case]


@dataclass(frozen=True)
class Tally:
    """Shares of the gates: that failed, where nothing was slowed, and else that named a slowed case."""

    ours: float
    asv: float
    plain: float
    mean_rounds: float
    undecided: float


def simulate(scenario: Scenario, gates: int, seed: int = 0, with_peers: bool = True) -> Tally:
    rng = np.random.default_rng(seed)
    ours = asv = plain = rounds = undecided = 0
    for _ in range(gates):
        gate = SimulatedGate(scenario, rng)
        changes = [
            metrics[MAIN]
            for metrics in settle(gate, range(CASES), operator_of=lambda case: str(case % OPERATORS)).values()
        ]
        watched = range(CASES) if scenario.slowdown == 1 else gate.slowed
        ours += any(changes[case].finding == "slower" for case in watched)
        rounds += sum(change.rounds for change in changes)
        undecided += sum(change.finding == "undecided" for change in changes)
        if with_peers:
            verdicts = [_peer_verdicts(gate, case, scenario.threshold) for case in watched]
            asv += any(by_asv for by_asv, _ in verdicts)
            plain += any(by_threshold for _, by_threshold in verdicts)
    return Tally(ours / gates, asv / gates, plain / gates, rounds / gates / CASES, undecided / gates / CASES)


def _peer_verdicts(gate: SimulatedGate, case: int, threshold: float) -> tuple[bool, bool]:
    """`asv continuous` at its defaults, and the ratio of the same two medians against the threshold."""
    base, head = ([sample for _ in range(ASV_ROUNDS) for sample in gate.draw(case, side)] for side in (False, True))
    ratio = statistics.median(head) / statistics.median(base)
    if ratio <= ASV_FACTOR:  # spares asv's slow statistics, which can only confirm a change past the factor
        return False, ratio > 1 + threshold
    (before, base_stats), (after, head_stats) = compute_stats(base, 1), compute_stats(head, 1)
    return _is_result_better(before, after, (base_stats, base), (head_stats, head), ASV_FACTOR), ratio > 1 + threshold


def scenarios(noise_file: Path | None) -> Iterator[Scenario]:
    if noise_file:
        measured = measured_noise(noise_file)
        yield Scenario("measured", measured)
        yield Scenario("measured", measured, slowdown=1.10, longer_than_s=3e-6)
        yield Scenario("measured", measured, threshold=0.02)
        yield Scenario("measured", measured, threshold=0.02, slowdown=1.04, longer_than_s=10e-6)
    yield Scenario("3%, outliers", rough_noise())
    yield Scenario("3%, outliers", rough_noise(), slowdown=1.10, longer_than_s=3e-6)
    yield Scenario("35%", wild_noise())
    yield Scenario("35%", wild_noise(), slowdown=1.44, slows_all=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--noise", type=Path, metavar="FILE")
    parser.add_argument("--gates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    header = ("noise", "threshold", "change", "ours", "asv", "plain", "mean rounds", "undecided")
    rows = []
    for scenario in scenarios(arguments.noise):
        tally = simulate(scenario, arguments.gates, arguments.seed)
        change = (
            "none"
            if scenario.slowdown == 1
            else f"{'all' if scenario.slows_all else 'one'} {scenario.slowdown - 1:+.0%}"
        )
        shares = [f"{share:.1%}" for share in (tally.ours, tally.asv, tally.plain)]
        rows.append(
            [
                scenario.name,
                f"{scenario.threshold:.0%}",
                change,
                *shares,
                f"{tally.mean_rounds:.1f}",
                f"{tally.undecided:.1%}",
            ]
        )
    print(format_table(header, rows, numeric=header[1:]))


if __name__ == "__main__":
    main()
