import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import perf_history
from perf_history.model.measurement import Measurement
from perf_history.store import bundles, parquet, tables
from perf_history.store.folder import Store
from perf_history.store.schema import FORMAT_VERSION_KEY
from perf_history.system.errors import UserError
from tests.support.results import START, commit_hash, stored_row


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def long_store(store):
    for number in range(bundles.FEWEST_MEMBERS + 2):
        store.add([stored_row(number, value=number + 1.0, samples=[[number + 1.0]])])
    return store


def values(store, **options):
    return sorted(store.read(["value"], **options)["value"])


def test_a_measurement_comes_back_from_the_store_as_it_went_in(store):
    row = stored_row(samples=[[1.0], [2.0]], calls_per_sample=3, host_cost_s=1e-5, full_suite=True, host="rack")
    store.add([row])
    assert list(map(Measurement.from_columns, tables.records(store.table()))) == [row]


def test_load_gives_plain_columns_oldest_commit_first(store):
    store.add([stored_row(1, run_id="a", status="failed", reason="no kernel")])
    store.add([stored_row(0, run_id="b", value=2e-3, bytes_moved=4e6, samples=[[1.0, 2.0], [3.0]])])

    frame = perf_history.load(store.folder)

    assert list(frame["commit"]) == [commit_hash(0), commit_hash(1)]
    assert not any(isinstance(kind, pd.CategoricalDtype) for kind in frame.dtypes)
    first = frame.iloc[0]
    assert (first["params"], first["bandwidth_gbs"], first["commit_date"]) == ('{"hidden": 2048}', 2.0, START)
    assert [list(round_) for round_ in first["samples"]] == [[1.0, 2.0], [3.0]]
    frame.loc[0, "value"] = 5.0
    assert frame["value"].max() == 5.0


def test_load_refuses_a_missing_store(tmp_path):
    with pytest.raises(UserError, match="no store"):
        perf_history.load(tmp_path / "absent")


@pytest.mark.parametrize("categorical", [False, True])
def test_an_empty_store_has_the_dtypes_of_a_full_one(store, categorical):
    empty = store.read(categorical=categorical)
    store.add([stored_row(calls_per_sample=3)])
    assert empty.empty
    assert empty.dtypes.astype(str).equals(store.read(categorical=categorical).dtypes.astype(str))


def test_read_selects_columns_and_commits(store):
    store.add([stored_row(number, machine=name, bytes_moved=1e6) for number, name in enumerate("cba")])

    frame = store.read(["machine", "bandwidth_gbs"], [commit_hash(0), commit_hash(1)], categorical=True)

    assert frame.to_dict("list") == {"machine": ["c", "b"], "bandwidth_gbs": [1.0, 1.0]}
    assert list(frame["machine"].cat.categories) == ["b", "c"]
    assert store.read(["value"], []).empty


def test_a_time_in_another_unit_is_stored_in_seconds(store):
    store.add([stored_row(unit="ms", value=2.0, samples=[[2.0]])])
    row = store.read().iloc[0]
    assert (row["unit"], row["value"], row["samples"][0][0]) == ("seconds", 0.002, 0.002)


def test_pandas_reads_the_files_directly_as_plain_text(long_store):
    long_store.read()
    frame = pd.read_parquet(long_store.runs)
    assert len(frame) == len(list(long_store.folder.glob("**/*.parquet"))) == len(long_store.read())
    assert pq.read_schema(next(long_store.runs.iterdir())).field("machine").type == pa.string()


def test_stores_merge_by_copying_files(store, tmp_path):
    other = Store(tmp_path / "other")
    store.add([stored_row(value=1.0)])
    other.add([stored_row(value=2.0)])
    shutil.copytree(other.folder, store.folder, dirs_exist_ok=True)
    assert values(store) == [1.0, 2.0]


def test_unfinished_writes_are_passed_over(store):
    store.add([stored_row()])
    (store.runs / ".0123.tmp").write_bytes(b"PAR1")
    (store.runs / "._copy.parquet").write_bytes(b"\0")
    assert len(store.read()) == 1
    assert store.problems == []


def flip_a_byte(content):
    """A stored number changes, and nothing but the checksum shows it."""
    return content.replace(struct.pack("<d", 1e-3), struct.pack("<d", 2e-3), 1)


@pytest.mark.parametrize("damage", [lambda content: content[:-100], lambda content: b"", flip_a_byte])
def test_a_damaged_file_is_named_once_and_hides_nothing_else(store, damage):
    store.add([stored_row(0)])
    store.add([stored_row(1)])
    path = next(store.runs.glob("run1-*"))
    path.write_bytes(damage(path.read_bytes()))

    assert list(store.read()["commit"]) == list(store.read()["commit"]) == [commit_hash(0)]
    assert [problem.partition(": ")[0] for problem in store.problems] == [str(path)]
    with pytest.warns(UserWarning, match=path.name):
        assert len(perf_history.load(store.folder)) == 1


def test_someone_elses_parquet_file_is_named(store):
    store.add([stored_row()])
    pq.write_table(pa.table({"x": [1]}), store.runs / "other.parquet")
    assert len(store.read()) == 1
    assert "no format version" in store.problems[0]


def test_a_newer_format_is_refused(store):
    store.runs.mkdir(parents=True)
    pq.write_table(pa.table({"x": [1]}, metadata={FORMAT_VERSION_KEY: "2"}), store.runs / "new.parquet")
    with pytest.raises(UserError, match=r"new\.parquet is in store format 2.*Upgrade"):
        store.read()


def test_files_may_have_fewer_or_more_columns(store):
    store.add([stored_row()])
    path = next(store.runs.iterdir())
    table = pq.read_table(path).drop_columns("flops").append_column("energy_j", pa.array([1.0]))
    pq.write_table(table.replace_schema_metadata({FORMAT_VERSION_KEY: "1"}), path)
    frame = store.read()
    assert frame["flops"].isna().all()
    assert list(frame["value"]) == [1e-3]


def test_a_store_of_the_first_release_opens():
    """Never write this fixture again: it stands for the files that users have."""
    store = Store(Path(__file__).parent / "format_1")
    measured, failed = perf_history.load(store.folder).to_dict("records")

    assert (measured["machine"], measured["benchmark"]) == ("H100 PCIe", "ops.Gate.time_fwd")
    assert (measured["value"], measured["bandwidth_gbs"], measured["commit_date"]) == (2e-3, 2.0, START)
    assert [list(round_) for round_ in measured["samples"]] == [[1e-3, 2e-3, 3e-3], [2e-3]]
    assert (measured["full_suite"], measured["calls_per_sample"]) == (True, 4)
    assert store.source(measured["kernel_hash"]) == "__global__ void gate() {}\n"
    assert (failed["status"], failed["reason"]) == ("wrong", "off by 0.5")


def test_a_kernel_hash_cannot_leave_the_store(store):
    store.add_source("../../escape", "text")
    assert [path.parent.name for path in store.folder.parent.glob("**/*.txt")] == ["sources"]
    assert store.source("absent") is None


class TestBundles:
    def test_many_small_files_are_read_as_one(self, long_store, monkeypatch):
        expected = values(long_store)
        opened = []
        read_file = parquet.read_file
        monkeypatch.setattr(parquet, "read_file", lambda path, *rest: opened.append(path) or read_file(path, *rest))

        assert values(long_store) == expected == [number + 1.0 for number in range(len(long_store.run_files()))]
        assert len(opened) == 1
        assert long_store.read(["samples"], [commit_hash(4)])["samples"][0][0][0] == 5.0

    def test_added_deleted_and_damaged_files_are_noticed(self, long_store):
        expected = values(long_store)
        long_store.add([stored_row(value=1000.0)])
        next(long_store.runs.glob("run1-*")).unlink()
        next(long_store.runs.glob("run2-*")).write_bytes(b"cut")

        assert values(long_store) == [1.0, *expected[3:], 1000.0]
        assert len(long_store.problems) == 1

    @pytest.mark.parametrize(
        "damage", [lambda content: b"cut", lambda content: content[:4] + bytes(4000) + content[4004:]]
    )
    def test_a_damaged_bundle_costs_nothing(self, long_store, damage):
        expected = long_store.read().drop(columns="samples")
        bundle = next(long_store.cache.glob("*.bundle"))
        bundle.write_bytes(damage(bundle.read_bytes()))

        assert long_store.read().drop(columns="samples").equals(expected)
        assert long_store.problems == []

    def test_a_store_whose_cache_cannot_be_written_is_read(self, long_store):
        long_store.cache.write_text("not a folder")
        assert len(values(long_store)) == len(long_store.run_files())

    def test_readers_that_bundle_at_once_count_each_row_once(self, long_store):
        with ThreadPoolExecutor(3) as pool:
            counts = list(pool.map(lambda _: len(values(long_store)), range(6)))
        assert counts == [len(long_store.run_files())] * 6
