"""Runs under the double of torch_npu, and prints what the `npu` device reads in several situations."""

import ctypes
import itertools
import json
import os
import statistics
import sys
from pathlib import Path

import torch

from asv_bench.reference import engram
from perf_history import Case
from perf_history.measure.devices.base import TimingError
from perf_history.measure.devices.npu.device import NpuDevice
from perf_history.measure.devices.timer_trial import _cast_keeps_nan
from perf_history.measure.probes import calls
from perf_history.measure.suites.case import WrongResultError


def outcome(work):
    try:
        return work()
    except (TimingError, WrongResultError) as error:
        return str(error)


def microseconds(device, call):
    return outcome(lambda: statistics.median(device.time_each([call], 3)[0].samples[0]) * 1e6)


def timings(device):
    turns = itertools.cycle([1, 1, 2])
    return {
        "one_kernel": microseconds(device, x.neg_),
        "two_kernels": microseconds(device, lambda: x.neg_().abs_()),
        "like_the_flush": microseconds(device, lambda: x.sum(dim=1)),
        "nothing": microseconds(device, lambda: None),
        "varying": microseconds(device, lambda: [x.neg_() for _ in range(next(turns))]),
        "samples": len(device.time_each([x.neg_], 1)[0].samples[0]),
        "method": device.method,
    }


def oracles():
    shapes = ((3, 4, 64), (3, 5 * 64), (4, 64))
    streams, kv, weight = on_card = [torch.randn(shape, dtype=torch.bfloat16, device="npu") for shape in shapes]

    def results(streams, kv, weight):
        return (
            engram.fused_weight(weight, weight),
            *engram.gate_fwd(streams, kv, weight, 1e-20, 1e-6),
            *engram.gate_bwd(streams, streams, kv, weight, 1e-20, 1e-6),
            *engram.grad_w_reduce(streams, weight, weight, weight, weight),
        )

    pairs = zip(results(streams, kv, weight), results(*(tensor.cpu() for tensor in on_card)), strict=True)
    return [ours.is_cpu and ours.dtype == torch.float64 and torch.equal(ours, hosts) for ours, hosts in pairs]


x = torch.ones(1000, 1000, device="npu")
flush_status = ctypes.c_int.in_dll(ctypes.CDLL("libascendcl.so"), "status")
with_driver, without_driver = NpuDevice(), NpuDevice()
report = {"driver": timings(with_driver)}
flush_status.value = 207000
report["read"] = timings(without_driver)
report["flush_broke"] = microseconds(with_driver, x.neg_)
report["peak_memory"] = without_driver.peak_memory(lambda: (x + 1) * 2)
report["host_cost"] = without_driver.host_cost(x.neg_)
report["ceiling_gbs"] = without_driver.memory_ceilings().ceiling_gbs
report["tflops"] = without_driver.matrix_tflops()
report["double_on_the_card"] = str(x.double().dtype)
report["oracles"] = oracles()
count = torch.full((4,), 2**24 + 1).to("npu")
report["off_by_one"] = outcome(Case(call=lambda: count - 1, expected=lambda: count).check)
os.environ["PERF_HISTORY_DEVICE"] = "npu"
pipes, lines = (calls.probed(probe, lambda: x.neg_).probed for probe in (calls.ascend_pipes, calls.timeline))
report["pipes"] = [(one.kernel.name, one.values) for one in pipes.launches]
report["timeline"] = [one["dur"] for one in json.loads(lines.timeline) if one["name"] == "aclnn_neg_"]
Path(sys.argv[1]).write_text("#!/bin/sh\nexit 1\n")
report["export_failed"] = microseconds(without_driver, x.neg_)
os.environ["DOUBLE_PRELOAD"] = "libmspti.so"
report["mspti"] = timings(NpuDevice())
os.environ["PERF_HISTORY_NO_MSPTI"] = "1"
report["without_mspti"] = NpuDevice().method
report["keeps_nan"] = _cast_keeps_nan("npu")
print(json.dumps(report))
