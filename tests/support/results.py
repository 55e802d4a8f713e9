"""Stored rows and asv result trees to test reading and writing with."""

import json
from datetime import UTC, datetime, timedelta

from perf_history.model.case import encode_params
from perf_history.model.measurement import Measurement
from perf_history.project.workspace import Workspace

START = datetime(2024, 1, 1, tzinfo=UTC)
BENCHMARK = "ops.Gate.time_fwd"


def commit_hash(number):
    return f"{number + 1:08x}".ljust(40, "a")


def stored_row(number=0, params=None, **columns):
    defaults = {
        "run_id": f"run{number}",
        "origin": "run",
        "commit": commit_hash(number),
        "commit_date": START + timedelta(days=number),
        "measured_at": START + timedelta(days=number, hours=1),
        "machine": "H100 PCIe",
        "env": "host",
        "benchmark": BENCHMARK,
        "params": encode_params({"hidden": 2048} if params is None else params),
        "status": "ok",
        "unit": "seconds",
        "value": 1e-3 if columns.get("status", "ok") == "ok" else None,
        "benchmark_version": "v1",
    }
    return Measurement.from_columns({**defaults, **columns})


def project_in(folder, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "asv.conf.json").write_text(json.dumps({"version": 1, "project": "demo", "repo": ".", **config}))
    return Workspace.open(folder / "asv.conf.json", None)


def outcomes(frame):
    """{params: [value or status, ...]} of a frame's rows."""
    found = {}
    for row in frame.itertuples():
        found.setdefault(row.params, []).append(row.value if row.status == "ok" else row.status)
    return {params: sorted(items, key=str) for params, items in found.items()}


class ResultsFolder:
    """Writes what plain asv would."""

    def __init__(self, path):
        self.path = path
        self.machine = path / "H100 PCIe"
        self.machine.mkdir(parents=True, exist_ok=True)
        (self.machine / "machine.json").write_text('{"machine": "H100 PCIe", "version": 1}')

    def list_benchmark(self, name=BENCHMARK, unit="seconds", **axes):
        description = describe(name, unit, **axes)
        (self.path / "benchmarks.json").write_text(json.dumps({name: description, "version": 2}))

    def write(self, number, results, **fields):
        document = {
            "version": 2,
            "commit_hash": commit_hash(number),
            "date": int((START + timedelta(days=number)).timestamp() * 1000),
            "env_name": "host",
            "python": "3.11",
            "params": {"machine": "H100 PCIe", "python": "3.11"},
            "requirements": {},
            "result_columns": ["result", "params", "version", "started_at", "stats_number", "samples"],
            "results": results,
            **fields,
        }
        self.file(number).write_text(json.dumps(document))
        return self.file(number)

    def file(self, number):
        return self.machine / f"{commit_hash(number)[:8]}-host.json"

    def entry(self, number, name=BENCHMARK):
        document = json.loads(self.file(number).read_text())
        return dict(zip(document["result_columns"], document["results"][name], strict=False))


def describe(name=BENCHMARK, unit="seconds", **axes):
    params = [[repr(value) for value in values] for values in axes.values()]
    return {"name": name, "unit": unit, "type": "time", "code": "", "version": "v1"} | {
        "param_names": list(axes),
        "params": params,
    }
