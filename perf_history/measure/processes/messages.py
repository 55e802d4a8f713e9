"""What the commanding process and the measuring processes tell each other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from perf_history.model.case import CaseId
from perf_history.model.units import stored_unit
from perf_history.status import Status as Status

Action = Literal["discover", "setup_cache", "compile", "ceiling", "matrix_ceiling", "measure"]

ASV_METHOD = "asv_runner"
BRIEF_ASV_METHOD = "asv_runner/brief"


@dataclass(frozen=True)
class CodeTree:
    """Where a measuring process finds the project's code, and where it must not."""

    checkout: Path
    roots: tuple[Path, ...]
    working_tree: Path
    working_tree_roots: tuple[Path, ...]
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Benchmark:
    """A benchmark as asv discovered it."""

    location: tuple[str, ...]  # module, [class,] function
    description: dict[str, Any]  # its entry in asv's benchmarks.json
    is_kernel: bool
    rounds: int | None  # only where the suite asks for a number
    jsonl_identity: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return str(self.description["name"])

    @property
    def unit(self) -> str:
        return stored_unit(str(self.description["unit"]))

    @property
    def version(self) -> str:
        return str(self.description["version"])


@dataclass(frozen=True)
class CatalogCase:
    id: CaseId
    benchmark: Benchmark
    index: int  # in the product of the axes
    skip_reason: str | None


@dataclass(frozen=True)
class Catalog:
    cases: dict[CaseId, CatalogCase] = field(default_factory=dict)
    # Why a part of the suite could not be read, by the prefix of its benchmarks' names; "" is the whole suite.
    problems: dict[str, str] = field(default_factory=dict)

    def problem_of(self, case: CaseId) -> str | None:
        if case in self.cases:
            return None
        name = f"{case.benchmark}."
        return next((why for part, why in self.problems.items() if not part or name.startswith(f"{part}.")), None)

    def descriptions(self) -> list[dict[str, Any]]:
        return list({case.benchmark.name: case.benchmark.description for case in self.cases.values()}.values())


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    action: Action
    timeout: float
    # Tasks with the same key may follow each other in one process.
    process_key: object = None
    case: CatalogCase | None = None
    cache_folder: Path | None = None
    is_first_round: bool = False
    calls_per_sample: int | None = None
    brief: bool = False


@dataclass(frozen=True)
class KernelFacts:
    """What the first round learns about a kernel case besides its time."""

    bytes_moved: int | None
    flops: int | None
    peak_memory_bytes: int
    source: str | None
    conditions: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Status = "ok"
    reason: str | None = None
    timed_out: bool = False
    samples: list[float] = field(default_factory=list)
    calls_per_sample: int | None = None
    method: str | None = None
    host_cost_s: float | None = None
    disturbance: str | None = None
    facts: KernelFacts | None = None
    catalog: Catalog | None = None
