"""What was recorded with each point, and what follows from it."""

import numpy as np
import pandas as pd

from perf_history.analysis.ceilings import Shares, ceiling_shares
from perf_history.analysis.history.points import UNKNOWN, codes_of
from perf_history.analysis.history.series import History, Series
from perf_history.analysis.steps.noise import Floats, Indices
from perf_history.model.metrics import METRIC_COLUMNS, NUMBER_COLUMNS, RATES
from perf_history.model.units import SECONDS

CEILINGS = [rate.ceiling for rate in RATES]
TEXTS = (
    *("status", "reason", "run_id", "benchmark_version", "method", "kernel_hash", "toolchain"),
    *("host", "card", "conditions", "disturbance"),
)
# What the site reads beyond the analysis.
MORE_COLUMNS = (*NUMBER_COLUMNS, "card", "conditions")


class Columns:
    """The stored columns as plain arrays: a site has thousands of views, and pandas is slow to ask."""

    def __init__(self, history: History) -> None:
        self._history = history
        rows = history.rows
        self.numbers: dict[str, Floats] = {
            name: rows[name].to_numpy() for name in NUMBER_COLUMNS if rows[name].notna().any()
        }
        self.metrics = {name: history.metric_at_points(name) for name in METRIC_COLUMNS if name in self.numbers}
        self.codes: dict[str, Indices] = {name: codes_of(rows[name]) for name in TEXTS}
        self.names: dict[str, list[str]] = {name: rows[name].cat.categories.tolist() for name in TEXTS}
        self.values: Floats = rows["value"].to_numpy()

    def text(self, column: str, row: int) -> str | None:
        code = self.codes[column][row]
        return None if code == UNKNOWN else self.names[column][code]

    def work(self, series: Series) -> dict[str, Floats]:
        """The bytes and FLOPs of each point, by column. NaN where they are not known."""
        is_declared = series.unit == SECONDS and any(rate.work in self.numbers for rate in RATES)
        return {rate.work: self._declared(rate.work, series) for rate in RATES} if is_declared else {}

    def shares(self, series: Series) -> Shares | None:
        """For each point. None where no work is declared."""
        if not (work := self.work(series)):
            return None
        ceilings = {name: self._positive(name, self._history.newest_rows[series.points]) for name in CEILINGS}
        return ceiling_shares({"value": self._history.points.value[series.points], **work, **ceilings})

    def _positive(self, column: str, rows: Indices) -> Floats:
        if column not in self.numbers:
            return np.full(len(rows), np.nan)
        values = self.numbers[column][rows]
        return np.where((values > 0) & np.isfinite(values), values, np.nan)

    def _declared(self, column: str, series: Series) -> Floats:
        """Plain asv records no bytes or FLOPs; those of the same case at the same benchmark version hold for it too."""
        history = self._history
        rows = history.newest_rows[series.points]
        own = self._positive(column, rows)
        if np.isfinite(own).all():
            return own
        edges = history.points.row_edges
        every_row = history.counted[edges[series.points.start] : edges[series.points.stop]]
        recorded = self._positive(column, every_row)
        if np.isnan(recorded).all():
            return own
        versions = self.codes["benchmark_version"]
        of_version = pd.Series(recorded).groupby(versions[every_row]).last()
        return np.where(np.isnan(own), of_version.reindex(versions[rows]).to_numpy(), own)
