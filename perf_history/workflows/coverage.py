"""What one machine has measured so far, and so which commits and cases are still to do."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import pandas as pd

from perf_history.git import Commit
from perf_history.params import CaseId

COLUMNS = ("commit", "machine", "env", "benchmark", "params", "status", "origin", "full_suite")
# Enough for a first trend line, without making a newcomer wait for the whole history.
FIRST_RUN_COMMITS = 3


class Coverage:
    def __init__(self, rows: pd.DataFrame, machine: str, env: str) -> None:
        # asv's null gives no reason, and may only mean that the case was new and not selected.
        is_asvs_null = (rows["origin"] == "import") & (rows["status"] == "failed")
        rows = rows[(rows["machine"] == machine) & (rows["env"] == env) & ~is_asvs_null]
        self._rows = rows
        self._positions = {str(commit): at for commit, at in rows.groupby("commit", observed=True).indices.items()}
        self._complete = set(rows.loc[rows["full_suite"], "commit"])
        # A gate or a bisect jumps ahead of the nightly run, which must still measure the commits in between.
        self._tracked = set(rows.loc[rows["origin"].isin(["run", "import"]), "commit"])

    def measured(self, commit: Commit, *, successfully: bool = False) -> set[CaseId]:
        statuses: dict[CaseId, set[str]] = defaultdict(set)
        rows = self._rows.iloc[self._positions.get(commit.hash, [])]
        for benchmark, params, status in zip(rows["benchmark"], rows["params"], rows["status"], strict=True):
            statuses[CaseId(benchmark, params)].add(status)
        return {case for case, seen in statuses.items() if not successfully or "ok" in seen or seen == {"skipped"}}

    def latest_cases(self, history: Sequence[Commit]) -> set[CaseId]:
        """The cases of the newest measured commit of `history`."""
        return next((self.measured(commit) for commit in reversed(history) if commit.hash in self._tracked), set())

    def due_commits(self, history: Sequence[Commit], wanted: Collection[CaseId]) -> Sequence[Commit]:
        """The commits since the last one that was measured. The newest is always due: its suite may have grown."""
        tracked = [index for index, commit in enumerate(history) if commit.hash in self._tracked]
        for index in reversed(tracked):
            commit = history[index]
            if commit.hash in self._complete or self.measured(commit).issuperset(wanted):
                return history[index + 1 :] or history[-1:]
        # Nothing is complete yet: start afresh, and finish what partial runs left.
        return history[max(0, min([len(history) - FIRST_RUN_COMMITS, *tracked[-1:]])) :]
