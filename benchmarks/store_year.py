"""What a year of nightly runs weighs, and how quickly it is read, verified and synced.

Rows are as `run` stores them for a kernel suite on a card: three rounds of 20 samples, to the nanosecond.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import perf_history
from perf_history.model.case import encode_params
from perf_history.model.measurement import Measurement, new_run_id
from perf_history.store.folder import Store
from perf_history.store.verify import verify

START = datetime(2025, 1, 1, tzinfo=UTC)
COMMITS_PER_KERNEL_CHANGE = 7
CASES_PER_OPERATOR = 21
TOOLCHAIN = json.dumps({"cuda": "13.0", "driver": "580.65", "tilelang": "0.1.16", "torch": "2.11.0"})


def fill(store: Store, commits: int, cases: int) -> None:
    rng = np.random.default_rng(0)
    latencies = np.exp(rng.uniform(np.log(5e-6), np.log(1e-3), cases))
    hashes = [""] * cases
    for number in range(commits):
        run_id, date = new_run_id(), START + timedelta(days=365 * number / commits)
        # One operator's kernels change now and then: seven sources of 20 kB.
        if number % COMMITS_PER_KERNEL_CHANGE == 0:
            first = number // COMMITS_PER_KERNEL_CHANGE * CASES_PER_OPERATOR % cases
            for case in range(cases) if number == 0 else range(first, min(cases, first + CASES_PER_OPERATOR)):
                source = f"// commit {number}, kernel {case // 3}\n" + "out[i] = x[i] * w[i];\n" * 900
                hashes[case] = hashlib.sha256(source.encode()).hexdigest()[:16]
                store.add_source(hashes[case], source)
        noise = rng.normal(0, 0.01, (cases, 3, 1)) + rng.normal(0, 0.005, (cases, 3, 20))
        samples = np.round(latencies[:, None, None] * (1 + noise), 9)
        store.add(
            [
                Measurement(
                    run_id=run_id,
                    origin="run",
                    commit=hashlib.sha1(b"%d" % number).hexdigest(),
                    commit_date=date,
                    commit_subject=f"Change number {number} of the year",
                    measured_at=date,
                    machine="NVIDIA H100 PCIe",
                    env="host",
                    benchmark=f"operators.Operator{case // CASES_PER_OPERATOR}.track_latency",
                    params=encode_params({"hidden": 1024 * (case % 7 + 1), "num_tokens": 512 << case // 7 % 3}),
                    status="ok",
                    unit="seconds",
                    value=float(np.median(np.median(samples[case], axis=1))),
                    samples=samples[case].tolist(),
                    calls_per_sample=1,
                    bytes_moved=round(latencies[case] * 1.8e12),
                    ceiling_gbs=1900.0,
                    metrics={"host_cost_s": rng.normal(2e-5, 1e-6), "peak_memory_bytes": round(latencies[case] * 6e11)},
                    benchmark_version="0123456789abcdef",
                    method="device:profiler",
                    kernel_hash=hashes[case],
                    toolchain=TOOLCHAIN,
                    host="runner",
                    conditions=json.dumps({"sm_clock_mhz": 1755, "temperature_c": int(rng.integers(40, 60))}),
                    full_suite=True,
                )
                for case in range(cases)
            ]
        )


def megabytes(folder: Path, pattern: str = "**/*") -> str:
    return f"{sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file()) / 1e6:.1f} MB"


def timed(label: str, action: Callable[[], object]) -> None:
    def cpu_seconds() -> float:
        return sum(os.times()[:4])

    wall, cpu = time.monotonic(), cpu_seconds()
    action()
    print(f"{label}: {time.monotonic() - wall:.2f} s wall, {cpu_seconds() - cpu:.2f} s CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=365)
    parser.add_argument("--cases", type=int, default=84)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = Store(folder / "store")

        def command(*arguments: str) -> Callable[[], object]:
            words = [sys.executable, "-m", "perf_history", *arguments]
            return lambda: subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        fill(store, options.commits, options.cases)
        print(f"runs: {megabytes(store.runs)}, sources: {megabytes(store.sources)}")
        timed("first load", lambda: perf_history.load(store.folder))
        timed("load", lambda: perf_history.load(store.folder))
        timed("verify", lambda: verify(store))
        timed("alerts", command("alerts", "--store", "store"))
        subprocess.run(["git", "init", "--quiet", "--bare", folder / "remote.git"], check=True)
        timed("sync, pushing all", command("sync", "remote.git", "--store", "store"))
        timed("sync, fetching all", command("sync", "remote.git", "--store", "wiped"))
        fill(store, 1, options.cases)
        timed("sync, pushing one commit", command("sync", "remote.git", "--store", "store"))
        print(f"branch: {megabytes(folder / 'remote.git')}, cache: {megabytes(store.cache)}")


if __name__ == "__main__":
    main()
