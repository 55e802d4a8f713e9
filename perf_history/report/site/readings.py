"""A point's value under each setup that it was measured with. The pages need them to compare like with like."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from perf_history.analysis.history.points import SETUP_COLUMNS, Setup, are_notes, meaningless, points_from
from perf_history.analysis.history.series import History
from perf_history.analysis.steps.noise import Indices
from perf_history.model.measurement import SERIES_COLUMNS, typical
from perf_history.report.site.packing import Document


class Readings:
    """The runs that `compare` chooses among. Some are no part of the history, such as a gate's with a new benchmark."""

    def __init__(self, history: History) -> None:
        rows, newest = history.rows, history.newest_rows
        self._values = rows["value"].to_numpy()
        self._runs: dict[int, dict[Setup, list[int]]] = defaultdict(dict)
        self._has_others = np.zeros(len(newest), dtype=bool)
        # For each point, the last row and the value that `compare` takes if the other side shares no setup.
        self.newest_rows, self.newest_values = newest.copy(), history.points.value.copy()
        if len(newest) in (0, len(rows)):
            return
        place = rows.groupby([*SERIES_COLUMNS, "position"], observed=True, sort=False, dropna=False).ngroup().to_numpy()
        point_at = np.full(place.max() + 1, -1)
        point_at[place[newest]] = np.arange(len(newest))
        point, setups = point_at[place], history.setups
        counts = history.is_included & (point >= 0)
        if (is_gated := counts & np.isin(point, point[(rows["origin"] == "gate").to_numpy()])).any():
            counted, gated = points_from(rows, is_gated, point, np.zeros_like(point))
            last = counted[gated.row_edges[1:] - 1]
            self.newest_rows[point[last]], self.newest_values[point[last]] = last, gated.value
        is_calm = ((rows["status"] == "ok") & rows["disturbance"].isna()).to_numpy()
        usable = np.flatnonzero(is_calm & counts & ~are_notes(rows) & ~meaningless(rows))
        for shown in (newest, self.newest_rows):
            self._has_others[point[usable[(setups[usable] != setups[shown[point[usable]]]).any(axis=1)]]] = True
        chosen = usable[self._has_others[point[usable]]]
        for row in chosen[rows["measured_at"].array[chosen].argsort(kind="stable")].tolist():
            runs, setup = self._runs[point[row]], tuple(setups[row].tolist())
            runs[setup] = [*runs.pop(setup, []), row]

    def of(self, points: Indices, spell: Callable[[str, int], object]) -> dict[int, list[Document]]:
        """By the index among `points`, for those with other setups; the newest last. `spell` takes a column and row."""
        return {
            index: [
                {
                    "value": typical(self._values[rows].tolist()),
                    "kernel_hash": spell("kernel_hash", rows[-1]),
                    "setup": {name: spell(name, rows[-1]) for name in SETUP_COLUMNS},
                }
                for rows in self._runs[points[index]].values()
            ]
            for index in np.flatnonzero(self._has_others[points]).tolist()
        }
