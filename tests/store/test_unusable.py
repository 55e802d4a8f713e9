"""Commands on a store that they cannot add to."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from perf_history.store.schema import FORMAT_VERSION, FORMAT_VERSION_KEY
from tests.framework import warm
from tests.support import toy

# Root ignores a file's mode until it gives up its capabilities. The number is the version of capset's arguments.
BOUND_BY_MODES = """
import ctypes
from perf_history.cli.main import main
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
main()
"""
ONE_CASE = ("-K", "op=add and size=1")


@pytest.fixture
def slowed(repository):
    toy.start(repository)
    repository.commit("Slow", toy.library(add=130))
    return repository


def bound_by_modes(repository, *arguments):
    return warm.run(["-c", BOUND_BY_MODES, *arguments], [warm.COMMAND], repository.root, dict(os.environ))


def test_a_read_only_store_is_read_and_costs_no_measurement(slowed):
    slowed.perf_history("run", "--rounds", "1", *ONE_CASE)
    for folder in (slowed.store, *slowed.store.iterdir()):
        folder.chmod(0o555)

    compared = bound_by_modes(slowed, "compare", "main~1", "main", "--json")
    assert (compared.returncode, json.loads(compared.stdout)["problems"]) == (1, [])
    gated = bound_by_modes(slowed, "gate", "main~1", "main", *ONE_CASE)
    assert (gated.returncode, "Failed: 1 slower" in gated.stdout, "not stored" in gated.stderr) == (1, True, True)
    refused = bound_by_modes(slowed, "run", "--force")
    assert refused.returncode == 2
    assert refused.stderr.startswith("error: This user cannot write to")

    result_file = next(slowed.root.glob(f"results/*/{slowed.git('rev-parse', 'main')[:8]}*.json"))
    document = json.loads(result_file.read_text())
    document["results"][toy.BENCHMARK][0][0] = 1.0
    result_file.write_text(json.dumps(document))
    partial = bound_by_modes(slowed, "export")
    assert (partial.returncode, "results that the store lacks" in partial.stderr) == (3, True)


def test_a_read_only_results_folder_does_not_stop_a_run(slowed):
    (slowed.root / "results").mkdir(mode=0o555)
    done = bound_by_modes(slowed, "run", "HEAD", "--rounds", "1", *ONE_CASE)
    assert (done.returncode, "results: cannot be written" in done.stderr) == (0, True)
    assert len(toy.stored(slowed)) == 1


def test_a_newer_file_does_not_cost_a_bisection_its_answer(slowed):
    newer = slowed.store / "runs" / "newer.parquet"
    newer.parent.mkdir(parents=True)
    pq.write_table(pa.table({"x": [1]}, metadata={FORMAT_VERSION_KEY: str(FORMAT_VERSION + 1)}), newer)
    done = slowed.perf_history("bisect", "main~1", "main", "--json", *ONE_CASE)
    assert json.loads(done.stdout)["commit"] == slowed.git("rev-parse", "main")
    assert "Upgrade perf-history" in done.stderr
    assert list(newer.parent.iterdir()) == [newer]
