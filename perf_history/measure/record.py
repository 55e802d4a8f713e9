"""What is known about one case of one commit, as its rounds come in."""

import hashlib
import statistics
from dataclasses import dataclass, field

from perf_history.measure.processes.messages import Benchmark, KernelFacts, Outcome
from perf_history.model.case import CaseId
from perf_history.status import Status


@dataclass
class Record:
    case: CaseId
    benchmark: Benchmark | None  # None when this commit's suite does not have the case
    status: Status = "ok"
    reason: str | None = None
    rounds: list[list[float]] = field(default_factory=list)
    host_costs: list[float] = field(default_factory=list)
    calls_per_sample: int | None = None
    method: str | None = None
    facts: KernelFacts | None = None
    disturbance: str | None = None

    def add(self, outcome: Outcome) -> None:
        if outcome.status != "ok":
            self.end(outcome.status, outcome.reason)
            return
        self.rounds.append(outcome.samples)
        self.doubt(outcome.disturbance)
        if outcome.host_cost_s is not None:
            self.host_costs.append(outcome.host_cost_s)
        self.calls_per_sample, self.method = outcome.calls_per_sample, outcome.method
        self.facts = self.facts or outcome.facts

    def doubt(self, disturbance: str | None) -> None:
        self.disturbance = self.disturbance or disturbance

    def end(self, status: Status, reason: str | None) -> None:
        self.status, self.reason = status, reason
        if status != "failed":  # another user can starve a case of memory or time, but cannot make it wrong
            self.disturbance = None

    @property
    def round_values(self) -> list[float]:
        return [statistics.median(samples) for samples in self.rounds]

    @property
    def value(self) -> float | None:
        return statistics.median(self.round_values) if self.status == "ok" and self.rounds else None

    @property
    def host_cost_s(self) -> float | None:
        return statistics.median(self.host_costs) if self.host_costs else None

    @property
    def kernel_source(self) -> str | None:
        return self.facts.source if self.facts else None

    @property
    def kernel_hash(self) -> str | None:
        return hashlib.sha256(self.kernel_source.encode()).hexdigest()[:16] if self.kernel_source else None
