"""Records this checkout as a release: `python -m tests.released.record VERSION`. See `__init__.py`."""

import csv
import json
import sys
import tempfile
from pathlib import Path

import perf_history
from tests.released.observers import OBSERVERS
from tests.released.project import RECORDS, ROOT, STORE, WRITTEN_BY_THE_RELEASE, RecordedProject, copy

COMMITS = 24
CONFIG = {
    "version": 1,
    "project": "toy",
    "repo": ".",
    "branches": ["main"],
    "plugins": [".perf_history.measure.env"],
    "environment_type": "host",
    "launch_method": "forkserver",
    "perf_history": {"store": STORE, "source_roots": ["lib"], "rounds": 2, "gate_budget_s": 5},
}
SUITE = """
    import contextlib
    import time
    import toy
    from perf_history import Case, KernelSuite

    class Ops:
        params, param_names, unit = [["add", "mul"]], ["op"], "seconds"

        def track_latency(self, op):
            return toy.COSTS[op] * 1e-6

    class Scale(KernelSuite):
        axes = {"hidden": (64,)}
        jsonl = {"kernel": "scale", "operation": "fwd", "params": {"hc": 4}}
        samples_per_round = 3

        def capture_kernel_sources(self):
            return contextlib.nullcontext([f"void scale() {{ wait({toy.COSTS['mul']}); }}"])

        def case(self, hidden):
            import torch

            x = torch.randn(hidden)
            call = lambda: time.sleep(toy.COSTS["mul"] * 1e-4) or x * 2
            return Case(call=call, expected=lambda: x.double() * 2, bytes_moved=2 * x.nbytes, flops=hidden)
"""
TRIAGE = """
[[exclude]]
run = "{run}"

[[exclude]]
from = 2020-01-01
until = 2020-01-02
machine = "H100"
reason = "a fan had failed"

[[rename]]
benchmark = "ops.Old.track_time"
to = "ops.Renamed.track_time"

[[rename]]
machine = "H200 NVL"
to = "H200"

[[rename]]
parameter = "width"
to = "hidden"
"""
SLOW = {"value": 1.5e-3}
# A benchmark, the commit at which it changes, and its columns from there on: one for each kind of alert.
CHANGES = [
    ("Rate", 4, {"value": 0.5e-3}),
    ("Score", 5, SLOW),
    ("Kernel", 6, SLOW | {"kernel_hash": "b" * 16}),
    ("Steady", 6, {"host_cost_s": 5e-5, "peak_memory_bytes": 4e6}),
    ("Faster", 7, {"value": 0.5e-3}),
    ("Method", 8, SLOW | {"method": "device:events"}),
    ("Version", 9, SLOW | {"benchmark_version": "v2"}),
    ("Toolchain", 10, SLOW | {"toolchain": '{"driver": "580"}'}),
    ("Host", 11, SLOW | {"host": "second"}),
    ("Fails", 12, {"status": "failed", "value": "", "samples": "", "reason": "Größe: out of memory"}),
    ("Skips", 13, {"status": "skipped", "value": "", "samples": "", "reason": "not here"}),
    ("Recovers", 14, SLOW),
    ("Trailer", 15, SLOW),
    ("Accepted", 16, SLOW),
    ("Old", 17, SLOW | {"benchmark": "ops.Renamed.track_time", "params": '{"width": 512}'}),
    ("Gap", 20, SLOW),
    ("Newest", 22, SLOW),
]
OTHER_COLUMNS = {
    "Rate": {"unit": "GB/s"},
    "Score": {"unit": "points"},
    "Kernel": {"kernel_hash": "a" * 16, "bytes_moved": 1e9, "ceiling_gbs": 2500, "flops": 1e9, "ceiling_tflops": 800},
}


def row(name, commit, **columns):
    cells = {
        "commit": commit,
        "measured_at": "2025-02-01",
        "machine": "H100",
        "benchmark": f"ops.{name}.track_time",
        "params": '{"hidden": 512}',
        "status": "ok",
        "unit": "seconds",
        "value": 1e-3,
        "host_cost_s": 1e-5,
        "peak_memory_bytes": 2e6,
        "method": "device:profiler",
        "benchmark_version": "v1",
        "toolchain": '{"driver": "570"}',
        "host": "first",
        "card": "GPU-7",
        **OTHER_COLUMNS.get(name, {}),
        **columns,
    }
    return cells if "samples" in cells else cells | {"samples": [[cells["value"] * by] for by in (0.999, 1, 1.001)]}


def history(commits):
    for number, commit in enumerate(commits):
        yield row("Creeps", commit, value=1e-3 * 0.99**number)
        for name, first, change in CHANGES:
            columns = change if number >= first and (name != "Recovers" or number < 18) else {}
            if name == "Kernel":
                for params in ({"hidden": hidden, "tokens": tokens} for hidden in (512, 4096) for tokens in (1, 8)):
                    yield row(name, commit, **columns, params=json.dumps(params))
                    yield row(name, commit, machine="H200" if number < 12 else "H200 NVL", params=json.dumps(params))
            elif name != "Gap" or number not in (18, 19):
                yield row(name, commit, **columns)
    yield row("Overheated", commits[0], measured_at="2020-01-02", disturbance="the card was throttling")


def import_rows(project, rows):
    with (project.root / "made.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for one in rows for column in one)))
        writer.writeheader()
        writer.writerows(rows)
    assert project.call("import", "made.csv").returncode == 0


def write_project(folder, record):
    project, commits = RecordedProject(folder / "project"), []
    ignored = f".perf-history/\n{STORE}/\nresults/\n__pycache__/\n"
    project.write(
        {".gitignore": ignored, "asv.conf.json": CONFIG, "benchmarks/__init__.py": "", "benchmarks/ops.py": SUITE}
    )
    for number in range(COMMITS):
        costs = {"add": 100 if number < 21 else 200, "mul": 100 if number < 23 else 300}
        message = f"Change {number}" + "\n\nPerf-Accept: Trailer -- accumulates in fp32" * (number == 15)
        files = {"lib/toy/__init__.py": f"COSTS = {costs}\n"}
        commits.append(project.commit(message, files, date=f"2025-01-{number + 1:02}T12:00:00Z"))
        project.git("tag", f"c{number}")

    import_rows(project, [row("Mistaken", commits[0])])
    project.write({"perf-triage.toml": TRIAGE.format(run=perf_history.load(project.store)["run_id"].iloc[0])})
    import_rows(project, list(history(commits)))
    assert project.spawn("run", "c21..c23", "--machine", "toy").returncode == 0
    alert = project.document("alerts", "-K", "Accepted")["alerts"][0]["id"]
    assert project.call("accept", alert, "--reason", "Größe: a wider type").returncode == 0

    project.git("init", "-q", "--bare", folder / "origin.git")
    assert project.call("sync", folder / "origin.git").returncode == 0
    project.git("fetch", "-q", folder / "origin.git", "perf-history-data:perf-history-data")
    project.git("bundle", "create", record / "project.bundle", "--all")
    for name in WRITTEN_BY_THE_RELEASE:
        copy(project.root / name, record / name)
    copy(ROOT / "examples/h100/store/runs", record / "example/runs")


def one_entry_a_line(value, depth=0):
    if not isinstance(value, dict) or not value or depth == 2:
        return json.dumps(value)
    entries = (
        f"{'  ' * (depth + 1)}{json.dumps(key)}: {one_entry_a_line(item, depth + 1)}" for key, item in value.items()
    )
    return "{\n" + ",\n".join(entries) + f"\n{'  ' * depth}}}"


def main(version):
    record = RECORDS / version
    (record / "surface").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        write_project(Path(scratch), record)
        for name, observer in OBSERVERS.items():
            seen = observer(RecordedProject.unpack(record, Path(scratch, name)))
            (record / "surface" / f"{name}.json").write_text(one_entry_a_line(seen) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
