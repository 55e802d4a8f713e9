"""Made-up histories, written to a real store."""

import hashlib
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from perf_history import Project
from perf_history.model.case import encode_params
from perf_history.model.measurement import Measurement
from perf_history.project.history import analyse
from perf_history.project.workspace import Workspace

START = datetime(2025, 1, 1, tzinfo=UTC)
BENCHMARK = "ops.Gate.track_time"


def commit_at(index):
    return hashlib.sha1(str(index).encode()).hexdigest()


def noisy(levels, noise=0.01, seed=0):
    """Milliseconds, each off by a random share."""
    return (
        1e-3 * np.array(levels, dtype=float) * np.exp(np.random.default_rng(seed).normal(0, noise, len(levels)))
    ).tolist()


class MadeUpHistory:
    """Commits are numbers: indices into `commits` if that is given, and else made-up hashes that git does not know."""

    def __init__(self, root, commits=None, settings=None):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.commits, self._runs, self._held = root, commits, count(), None
        config = {"version": 1, "project": "demo", "branches": ["main"], "perf_history": settings or {}}
        (root / "asv.conf.json").write_text(json.dumps(config))

    @property
    def project(self):
        return Workspace.open(self.root / "asv.conf.json", None)

    @property
    def api(self):
        return Project(self.root / "asv.conf.json")

    @property
    def triage(self):
        return self.project.triage_path

    def commit(self, index):
        return self.commits[index] if self.commits else commit_at(index)

    def add(self, values, first=0, params=None, **columns):
        """One run over consecutive commits. A value is a number, a list of rounds, a status, or None for no row.

        A column is one value for all rows, or a list with one for each.
        """
        run = next(self._runs)
        rows = []
        for offset, value in enumerate(values):
            if value is None:
                continue
            fields = {
                "run_id": f"run-{run}",
                "origin": "run",
                "commit": self.commit(first + offset),
                "commit_date": START + timedelta(days=first + offset),
                "measured_at": START + timedelta(days=1000 + run),
                "machine": "H100",
                "env": "host",
                "benchmark": BENCHMARK,
                "params": encode_params(params or {}),
                "unit": "seconds",
                **_result(value),
                **{name: column[offset] if isinstance(column, list) else column for name, column in columns.items()},
            }
            rows.append(Measurement.from_columns(fields))
        if self._held is None:
            self.project.store.add(rows)
        else:
            self._held += rows
        return self

    @contextmanager
    def in_one_file(self):
        """Many runs are far quicker to write and read so."""
        self._held = []
        yield
        self.project.store.add(self._held)
        self._held = None

    def alerts(self):
        """Oldest first."""
        return analyse(self.project).alerts[::-1]

    def summary(self):
        numbers = {self.commit(index): index for index in range(len(self.commits) if self.commits else 1000)}
        return [(numbers[alert.commit], alert.direction, alert.state) for alert in self.alerts()]


def _result(value):
    if isinstance(value, str):
        return {"status": value}
    if isinstance(value, list):
        return {"status": "ok", "value": float(np.median(value)), "samples": [[one] * 3 for one in value]}
    return {"status": "ok", "value": value}
