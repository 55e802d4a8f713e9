"""What the commanding process asks of a measuring process. The answer is a `Measurement`, or else a `Catalog`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perf_history.measure.suites.catalog import CatalogCase
from perf_history.model.measurement import Measurement

Action = Literal["discover", "setup_cache", "compile", "ceiling", "matrix_ceiling", "measure"]

ASV_METHOD = "asv_runner"
BRIEF_ASV_METHOD = "asv_runner/brief"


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

    @property
    def timed_out(self) -> Measurement:
        return Measurement(status="failed", reason=f"timed out after {self.timeout:g} s")
