import json

import pytest
import torch

from perf_history import Case, KernelSuite, Peer
from perf_history.measure.devices.cpu import CpuDevice
from perf_history.measure.suites.case import WrongResultError
from perf_history.measure.suites.kernel_case import KernelCase
from perf_history.model.measurement import Measurement
from perf_history.report.measurements import format_measurements
from perf_history.results.measurements import measurement_json
from perf_history.store.folder import Store
from tests.support import kernel_toy, toy

FAULTY_SUITE = (
    kernel_toy.SUITE
    + """
    class Faulty(KernelSuite):
        axes = {"how": ("wrong", "nan", "too_fast", "too_many_flops", "no_kernel")}

        def case(self, how):
            x = torch.ones(64)
            if how == "no_kernel":
                raise NotImplementedError("only on cuda")
            factor = {"wrong": 1.001, "nan": float("nan")}.get(how, 1)
            work = {"too_fast": {"bytes_moved": 10**15}, "too_many_flops": {"flops": 10**18}}.get(how, {})
            return Case(call=lambda: x * factor, expected=lambda: x, **work)

    class Product(KernelSuite):
        axes = {"size": (128,)}

        def case(self, size):
            x = torch.ones(size, size)
            call = lambda: toy.take(1) or x @ x
            return Case(call=call, expected=lambda: x * size, bytes_moved=2 * x.nbytes, flops=2 * size**3)

    class Elsewhere(Faulty):
        devices = ("npu",)
"""
)


def test_a_kernel_case_is_checked_timed_and_described(repository):
    kernel_toy.start(repository, FAULTY_SUITE)
    repository.perf_history("run", "--device", "cpu", exit_code=3)
    rows = {
        (row.benchmark.split(".")[1], *json.loads(row.params).values()): row
        for row in toy.stored(repository).itertuples()
    }

    good = rows["Scale", 128]
    assert ("Scale", 256) not in rows
    assert [len(samples) for samples in good.samples] == [5, 5, 5]
    assert (good.bytes_moved, good.peak_memory_bytes) == (2 * 128 * 64 * 4, pytest.approx(128 * 64 * 4, abs=64))
    assert good.bandwidth_gbs == pytest.approx(good.bytes_moved / good.value / 1e9)
    assert good.peak_gbs >= good.ceiling_gbs > 0
    assert [suite for (suite, _), row in rows.items() if row.ceiling_tflops > 0] == ["Faulty", "Product"]
    assert toy.stored(repository)["card"].isna().all()
    assert json.loads(good.toolchain)["torch"] == torch.__version__
    assert Store(repository.store).source(good.kernel_hash) == "void scale() {\n  once();\n}"

    statuses = {how: row.status for (suite, how), row in rows.items() if suite == "Faulty"}
    assert statuses == {
        "wrong": "wrong",
        "nan": "wrong",
        "too_fast": "failed",
        "too_many_flops": "failed",
        "no_kernel": "skipped",
    }
    assert "off by 1.00e-03" in rows["Faulty", "wrong"].reason
    assert "TFLOP/s, and this device cannot pass" in rows["Faulty", "too_many_flops"].reason
    assert "cannot pass" in rows["Faulty", "too_fast"].reason
    assert {row.reason for (suite, _), row in rows.items() if suite == "Elsewhere"} == {"runs on npu only"}
    assert toy.stored(repository).query("status != 'ok'")["value"].isna().all()


@pytest.mark.parametrize(
    ("flops", "cells"), [(6e11, ["600", "75%", "matrix"]), (8e10, ["80", "50%", "memory"]), (None, ["50%"])]
)
def test_a_case_is_shown_against_the_tighter_ceiling(flops, cells):
    named = dict.fromkeys(("run_id", "commit", "machine", "env", "benchmark"), "x")
    rates = {
        "bytes_moved": 1.5e9,
        "flops": flops,
        "ceiling_gbs": 2000,
        "peak_gbs": 3000,
        "ceiling_tflops": flops and 800,
    }
    row = Measurement(**named, **rates, origin="run", params="{}", status="ok", unit="seconds", value=1e-3)
    assert format_measurements([row]).split("1,500.0")[1].split() == cells


@pytest.mark.parametrize(
    ("facts", "note", "sustained"),
    [
        ({}, "above the ceiling: a cache helps, or it does less than it declares", None),
        ({"write_back_s": 4e-6, "sustained_s": 20e-6}, "ends with output in L2; sustained 2,700 GB/s (90%)", 2700),
        ({"write_back_s": 4e-6, "sustained_s": 17e-6}, "ends with output in L2; above the ceiling: a cache", None),
    ],
)
def test_no_share_passes_the_peak_unmarked_and_no_sustained_rate_passes_it(facts, note, sustained):
    row = Measurement(unit="seconds", value=15e-6, bytes_moved=54e6, ceiling_gbs=2400, peak_gbs=3000, **facts)
    assert note in format_measurements([row]).split("120%")[1]
    shown = measurement_json(row)
    assert (shown["share_of_ceiling"], shown["share_of_peak"]) == pytest.approx((1.5, 1.2))
    assert (shown["sustained_gbs"], shown["ends_in_l2"]) == (sustained and pytest.approx(sustained), bool(facts))


def test_plain_asv_runs_and_checks_a_kernel_suite(repository):
    kernel_toy.start(repository, body="return x * (2 if len(x) == 64 else 3)")
    repository.asv("run", "--record-samples", exit_code=2, env={"PERF_HISTORY_DEVICE": "cpu"})
    (path,) = repository.root.glob("results/*/*-host.json")
    document = json.loads(path.read_text())
    row = dict(zip(document["result_columns"], document["results"]["ops.Scale.track_latency"], strict=False))
    assert row["result"][0] > 0
    assert row["result"][1] is None
    assert len(row["samples"][0]) == 10


ONES = torch.ones(100, dtype=torch.float64)


@pytest.mark.parametrize(
    ("output", "expected", "tolerance", "fault"),
    [
        ((ONES * 1.002).bfloat16(), ONES, None, None),
        ((ONES * 1.01).bfloat16(), ONES, None, "the limit is 4e-03"),
        ((ONES * 1.002).float(), ONES, None, "the limit is 1e-04"),
        ([ONES, ONES * 1.002], [ONES, ONES], (None, 1e-2), None),
        (ONES * 0, ONES * 0, None, None),
        (ONES * 1e-30, ONES * 0, None, "is off by"),
        (ONES, ONES * float("inf"), None, "is off by"),
        (ONES[:1], ONES, None, r"has shape \(1,\)"),
        ([ONES], [ONES, ONES], None, "1 outputs and the oracle 2"),
        (None, ONES, None, "is None from the call"),
        (None, None, None, "no output to check"),
    ],
)
def test_outputs_are_held_to_the_oracle(output, expected, tolerance, fault):
    case = Case(call=lambda: output, expected=lambda: expected, tolerance=tolerance)
    if fault is None:
        assert case.check() is None
    else:
        with pytest.raises(WrongResultError, match=fault):
            case.check()


def test_an_oracle_that_hands_back_an_input_is_not_changed_by_the_call():
    x = torch.ones(4)
    with pytest.raises(WrongResultError):
        Case(call=lambda: x.mul_(2), expected=lambda: x).check()


def test_a_peers_setup_cannot_change_the_problem():
    class Product(KernelSuite):
        device = "cpu"

        def case(self):
            x = torch.randn(4, 4)
            easier = Peer(setup=lambda: x.zero_().clone)
            return Case(call=lambda: x @ x, expected=lambda: x @ x, peers={"easier": easier})

    with pytest.raises(ValueError, match="its setup changed the input x"):
        KernelCase(Product(), (), "easier").check(None)


@pytest.mark.parametrize(("variable", "threads"), [("", 1), ("3", 3)])
def test_a_cpu_is_timed_on_one_thread_unless_asked_and_the_method_says_so(monkeypatch, variable, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    device, usual, seen = CpuDevice(), torch.get_num_threads(), set()
    device.time_each([lambda: seen.add(torch.get_num_threads())], 2)
    assert (seen, torch.get_num_threads()) == ({threads}, usual)
    assert f"threads={threads}" in device.method


@pytest.mark.parametrize(("body", "runs"), [("return x + x", 1), ("return x * 2.00001", 2)])
def test_in_a_gate_the_oracle_runs_for_the_base_only_if_its_bits_differ(repository, tmp_path, body, runs):
    counting = f"open({str(tmp_path / 'runs')!r}, 'a').write('x') and x.double() * 2"
    kernel_toy.start(repository, kernel_toy.SUITE.replace("x.double() * 2", counting))
    repository.write(kernel_toy.library(f"take(1); {body}"))
    repository.perf_history("gate", "main", "--device", "cpu", "-K", "hidden=64")
    assert (tmp_path / "runs").read_text() == "x" * runs


def test_each_case_gets_a_suite_in_its_first_state(repository):
    suite = """
        import torch
        from perf_history import Case, KernelSuite

        class Plain(KernelSuite):
            axes = {"n": (8, 16)}

            def case(self, n):
                x = vars(self).setdefault("sizes", [])
                x.append(n)
                return Case(call=lambda: torch.ones(x[0]), expected=lambda: torch.ones(n))

        class WithAttributes(Plain):
            def __init__(self):
                self.sizes = []
    """
    kernel_toy.start(repository, suite)
    assert [case["status"] for case in repository.json("bench", "--device", "cpu")["cases"]] == ["ok"] * 4
