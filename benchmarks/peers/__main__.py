"""Times our operators, their peers and the peak bandwidth in one run with one timer, and prints the docs' tables.

From the repository root: python -m benchmarks.peers [FAMILY ...] [--device cpu|cuda]
"""

import argparse
import multiprocessing
import os
import pkgutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.peers.comparison import Comparison, time_comparison
from benchmarks.peers.table import table
from perf_history.measure.devices import open_device
from perf_history.system.errors import UserError

# Each compiling process holds a context and a case's tensors on the card.
MAX_JOBS = 12


def families() -> list[str]:
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "__main__")
    return [name for name in names if hasattr(import_module(f"benchmarks.peers.{name}"), "comparisons")]


def comparisons_of(family: str, device_kind: str) -> list[Comparison]:
    return list(import_module(f"benchmarks.peers.{family}").comparisons(device_kind))


def compile_one(family: str, device_kind: str, index: int) -> None:
    # A choice among kernels made on a busy card must not be kept for the timing.
    import_module("torch._inductor.config").autotune_local_cache = False  # type: ignore[attr-defined]
    # The other processes may fill the card; what is left out here is compiled later.
    with suppress(torch.OutOfMemoryError):
        for call in comparisons_of(family, device_kind)[index].make().by_name.values():
            call()
    open_device(device_kind).release_memory()


def fill_caches(chosen: Sequence[str], device_kind: str, jobs: int) -> None:
    """Both we and the peers keep compiled kernels on disk; one after another, they would take minutes."""
    with ProcessPoolExecutor(jobs, mp_context=multiprocessing.get_context("spawn")) as pool:
        tasks = [
            pool.submit(import_module("benchmarks.peers.__main__").compile_one, family, device_kind, index)
            for family in chosen
            for index in range(len(comparisons_of(family, device_kind)))
        ]
        for task in tasks:
            task.result()


def main() -> None:
    known = families()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("family", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: a card if there is one")
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the median of this many medians")
    parser.add_argument("--jobs", type=int, default=min(MAX_JOBS, os.cpu_count() or 1), help="processes that compile")
    options = parser.parse_args()
    if unknown := sorted(set(options.family) - set(known)):
        parser.error(f"there is no family {unknown[0]!r}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    chosen = options.family or known
    device = open_device(options.device)
    if options.jobs > 1:
        fill_caches(chosen, device.kind, options.jobs)

    peak_gbs = device.memory_ceilings().peak_gbs or 0
    print(f"{device.model()}, torch {torch.__version__}, peak bandwidth {peak_gbs:.0f} GB/s. Times in microseconds.")
    for family in chosen:
        comparisons = comparisons_of(family, device.kind)
        for operator in dict.fromkeys(comparison.operator for comparison in comparisons):
            timings = [time_comparison(device, row, options.rounds) for row in comparisons if row.operator == operator]
            print(f"\n{operator}\n\n{table(timings, peak_gbs)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        raise SystemExit(f"error: {error}") from None
    except ModuleNotFoundError as error:
        raise SystemExit(f"error: {error}. docs/operators/README.md says how to install the peers.") from None
