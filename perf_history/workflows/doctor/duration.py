"""How long measuring will take on this runner, from a few rounds of a sample of the cases."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perf_history.analysis.verdicts import sequential
from perf_history.measure.session import Session
from perf_history.model.case import CaseId
from perf_history.report.doctor import Check
from perf_history.settings import Settings
from perf_history.starter.workflows import GATE_TIME_LIMIT_S
from perf_history.system.text import count

_SAMPLE = 8


@dataclass(frozen=True)
class Pace:
    """Seconds for one commit and all the cases."""

    start: float  # to build, import and compile
    first_round: float  # it also checks the outputs
    round: float

    def commit(self, rounds: int) -> float:
        return self.start + self.first_round + (rounds - 1) * self.round

    def gate(self, budget_s: float | None) -> tuple[float, float]:
        """If the first look settles every case, and if the budget for more rounds is used up."""
        least = 2 * self.commit(sequential.LOOKS[0])
        block = 2 * sequential.ROUNDS_PER_BLOCK * self.round
        return least, least + (2 * sequential.default_budget(block) if budget_s is None else budget_s)


def measure_pace(session: Session, cases: Sequence[CaseId], import_s: float) -> Pace:
    # At random: a stride could keep to one size of the grid.
    sample = random.Random(0).sample(cases, min(len(cases), _SAMPLE))
    times = [
        _seconds(lambda: session.prepare(sample)),
        *(_seconds(lambda: session.run_round(sample)) for _ in range(2)),
    ]
    # A round's process and trace are paid for once, however many cases it has. A round of one case tells them apart.
    fixed = 0.0
    if len(sample) < len(cases):
        running = [case for case in sample if session.measurements[case].status == "ok"]
        alone = _seconds(lambda: session.run_round(running[:1]))
        fixed = alone - max(0, times[-1] - alone) / max(1, len(running) - 1)
    prepare, first, later = (seconds + max(0, seconds - fixed) * (len(cases) / len(sample) - 1) for seconds in times)
    return Pace(import_s + prepare, first, later)


def duration_check(pace: Pace, cases: int, settings: Settings) -> Check:
    least, most = pace.gate(settings.gate_budget_s)
    message = (
        f"for {count(cases, 'case')}, a gate will take about {_shown(least)}, or up to {_shown(most)} if some are "
        f"noisy, and a nightly commit about {_shown(pace.commit(settings.rounds))}"
    )
    # A gate that is stopped fails, even if only the extra rounds of its noisy cases were left.
    if most > GATE_TIME_LIMIT_S:
        remedy = f"The workflows stop a gate after {_shown(GATE_TIME_LIMIT_S)}: raise that, or select cases with -K."
        return Check("suite", "warning", f"{message}. {remedy}")
    return Check("suite", "ok", message)


def _seconds(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def _shown(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
