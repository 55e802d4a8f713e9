"""The reader of the Ascend profiler's kernel table, and how it is cut into calls."""

import csv
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perf_history.formats.source import MAX_LINE_CHARACTERS
from perf_history.measure.devices.base import TimingError
from perf_history.measure.devices.npu.trace import Kernel, read_kernels, seconds_per_call
from tests.support.places import SHARED

REAL_TABLE = SHARED / "data/formats/ascend-kernel_details.csv"
TABLE = (
    "Device_id,Name,Input Shapes,Start Time(us),Duration(us)\n"
    '0,later,"""4,1025""",1790000000000000.002\t,2.5\n'
    '0,"earlier<a, b>",N/A,1790000000000000.001\t,1.25\n'
)
CALLS = 11
KERNEL_NAMES = st.sampled_from(["sum", "neg", "gate"])


def kernels_of(separator, call):
    """Separators take 100 us a kernel; each kernel of the nth call takes n us."""
    launches = [(name, 100) for name in separator]
    for number in range(1, CALLS + 1):
        launches += [(name, 100) for name in separator] + [(name, number) for name in call]
    launches += [(name, 100) for name in separator]
    return [Kernel(Decimal(at), Decimal(duration), name) for at, (name, duration) in enumerate(launches)]


@pytest.mark.skipif(not REAL_TABLE.exists(), reason=f"needs {REAL_TABLE}")
def test_a_real_profilers_table():
    kernels = read_kernels(REAL_TABLE)
    assert kernels[0] == (Decimal("1699529622790614.8"), Decimal("607.98"), "ZerosLike46")
    with REAL_TABLE.open() as file:
        rows = list(csv.DictReader(file))
    assert len(kernels) == len(rows) > 5
    assert float(sum(kernel.duration_us for kernel in kernels)) == pytest.approx(
        sum(float(row["Duration(us)"]) for row in rows)
    )
    with pytest.raises(TimingError, match="equal calls"):
        seconds_per_call(kernels, CALLS)


@pytest.mark.parametrize("text", [TABLE, "\ufeff" + TABLE.replace("\n", "\r\n"), TABLE.rstrip(), TABLE + "\n \n"])
def test_kernels_are_ordered_to_the_nanosecond(tmp_path, text):
    (path := tmp_path / "kernel_details.csv").write_bytes(text.encode())
    assert [(kernel.name, kernel.duration_us) for kernel in read_kernels(path)] == [
        ("earlier<a, b>", 1.25),
        ("later", 2.5),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'Name'"),
        (TABLE.replace("Duration(us)", "Duration(ns)"), r"no column 'Duration\(us\)'"),
        (TABLE[:-20], "kernel 2 has 4 of 5 cells"),
        (TABLE + "x" * (MAX_LINE_CHARACTERS + 1), "line 4"),
        *((TABLE.replace("2.5", time), r"kernel 1 \(later\) has") for time in ("N/A", "", "0", "-1", "nan", "inf")),
    ],
    ids=lambda value: value[-12:],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    (path := tmp_path / "kernel_details.csv").write_text(text)
    with pytest.raises(TimingError, match=message):
        read_kernels(path)


@given(st.lists(KERNEL_NAMES, min_size=1, max_size=5), st.lists(KERNEL_NAMES, min_size=1, max_size=20))
def test_each_call_is_summed_without_the_flush_whatever_the_kernels_are_named(separator, call):
    expected = [number * len(call) * 1e-6 for number in range(1, CALLS + 1)]
    assert seconds_per_call(kernels_of(separator, call), CALLS) == pytest.approx(expected)


@pytest.mark.parametrize("separator", [["neg"], ["sum", "neg"], ["fill", "sum", "neg"]])
@pytest.mark.parametrize("call", [["gate"], ["neg"], ["sum", "neg"], ["neg", "sum"], ["gate", "gate"]])
def test_any_lost_record_or_lost_end_is_noticed(separator, call):
    whole = kernels_of(separator, call)
    damaged = [whole[:at] + whole[at + 1 :] for at in range(len(whole))]
    damaged += [part for lost in range(2, 6) for part in (whole[lost:], whole[:-lost])]
    for kernels in damaged:
        with pytest.raises(TimingError):
            seconds_per_call(kernels, CALLS)


def test_launches_may_be_numbered():
    numbered = [kernel._replace(name=f"{kernel.name}{kernel.start_us}") for kernel in kernels_of(["Neg"], ["Cast"])]
    assert seconds_per_call(numbered, CALLS)[0] == 1e-6
