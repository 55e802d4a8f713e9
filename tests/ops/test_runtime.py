"""Importing, the kernel cache, and access to generated sources."""

import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

import tile_ops
import tile_ops_kernels
from tests.ops.engram_cases import CLAMP, EPS, random_inputs
from tests.support import headers
from tile_ops.runtime import cpu, cuda, operator
from tile_ops.runtime.cache import cached_folder
from tile_ops.runtime.fingerprint import Fingerprint

PROBE = Path(__file__).with_name("checkout_probe.py")


def copy_checkout(folder):
    for package in (tile_ops, tile_ops_kernels):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(package.__file__).parent, folder / package.__name__, ignore=ignored)
    return folder


def probe(checkout, cache, **environment):
    """Run `checkout_probe.py` on a checkout; return its report and what it printed before that."""
    environment = {**os.environ, "PYTHONPATH": str(checkout), "TILELANG_CACHE_DIR": str(cache), **environment}
    environment |= headers.variables()
    result = subprocess.run([sys.executable, PROBE], env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    printed, _, report = result.stdout.rstrip().rpartition("\n")
    return {**json.loads(report), "printed": printed}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    report = probe(copy_checkout(folder / "checkout"), folder / "cache", TILE_OPS_PRINT_KERNEL_SOURCE="1")
    assert report["imported_from"].startswith(str(folder))
    return {**report, "cache": folder / "cache"}


def test_importing_touches_no_device_and_compiles_nothing(first_run):
    assert first_run["after_import"] == {"cuda": False, "python_threads": 1, "cache_entries": 0, "perf_history": False}


def test_each_kernel_is_printed_once_when_asked(first_run):
    assert first_run["printed"].count(first_run["source"].strip()) == 1


def test_another_checkout_loads_the_kernel_without_building_it(first_run, tmp_path):
    second_run = probe(copy_checkout(tmp_path), first_run["cache"])
    assert (first_run["builds"], second_run["builds"]) == (1, 0)
    assert second_run["product"] == first_run["product"] == 6
    assert second_run["printed"] == ""


def test_an_edited_helper_is_compiled_anew_and_the_source_depends_on_nothing_else(first_run, tmp_path):
    helper = copy_checkout(tmp_path) / "tile_ops_kernels/cpu/bfloat16.py"
    helper.write_text(helper.read_text() + "\nEDITED = True\n")
    second_run = probe(tmp_path, first_run["cache"])
    assert second_run["builds"] == 1
    assert second_run["source"] == first_run["source"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TILELANG_DISABLE_CACHE", raising=False)
    return tmp_path / "tile_ops"


@pytest.fixture
def builds(cache, monkeypatch):
    """Replace the compiler by a list of the targets that it was asked for."""
    targets = []
    monkeypatch.setattr(cpu, "build", lambda program, target, *_: targets.append(target) or "source")
    monkeypatch.setattr(cpu, "load", lambda folder, device: print)
    return targets


def load_afresh(hidden=64):
    return operator.Operator("engram_fused_weight").on(torch.device("cpu")).specialize(hidden)


@pytest.mark.parametrize(
    ("owner", "attribute", "value"),
    [
        (operator.tilelang, "__version__", "99"),
        (operator.tvm_ffi, "__version__", "99"),
        (cpu, "target", lambda device: "another processor"),
        (cpu, "compiler", lambda: sys.executable),
    ],
)
def test_another_toolchain_or_processor_misses_the_cache(builds, monkeypatch, owner, attribute, value):
    load_afresh()
    load_afresh()
    assert len(builds) == 1
    monkeypatch.setattr(owner, attribute, value)
    load_afresh()
    assert len(builds) == 2


def test_other_constants_miss_the_cache(builds):
    load_afresh(64)
    load_afresh(128)
    assert len(builds) == 2


def test_the_cache_can_be_turned_off(builds, cache, monkeypatch):
    monkeypatch.setenv("TILELANG_DISABLE_CACHE", "1")
    load_afresh()
    load_afresh()
    assert len(builds) == 2
    assert not any(cache.iterdir())


def test_a_schedule_edited_since_import_is_not_stored(builds, cache, monkeypatch):
    kernels = operator.Operator("engram_fused_weight").on(torch.device("cpu"))
    monkeypatch.setattr(Path, "read_bytes", lambda path: b"edited")
    assert kernels.specialize(64).source == "source"
    assert not any(cache.iterdir())


def test_a_missing_compiler_is_named(cache, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match="no-such-compiler, which was not found"):
        load_afresh()


def test_an_older_card_is_told_what_is_needed(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    with pytest.raises(NotImplementedError, match=r"capability 9\.x.*cuda:0 has 8\.0"):
        cuda.target(torch.device("cuda:0"))


def test_a_fingerprint_covers_the_header_beside_an_imported_helper(monkeypatch):
    schedule = import_module("tile_ops_kernels.cuda.engram_gate_fwd")
    before, read_bytes = Fingerprint(schedule).digest, Path.read_bytes
    for edited, matters in (("vectors.cuh", True), ("cluster.cuh", False)):
        monkeypatch.setattr(
            Path, "read_bytes", lambda path, edited=edited: read_bytes(path) + b" " * (path.name == edited)
        )
        assert (Fingerprint(schedule).digest != before) == matters


def test_of_two_builders_the_first_to_finish_wins(cache):
    def overtaken(folder):
        (folder / "kernel").write_text("slow")
        with cached_folder("key", lambda other: (other / "kernel").write_text("quick"), lambda: True):
            pass

    with cached_folder("key", overtaken, lambda: True) as folder:
        assert (folder / "kernel").read_text() == "quick"
    assert list(cache.iterdir()) == [folder]


def test_a_failed_build_leaves_nothing(cache):
    def failing(folder):
        (folder / "kernel").write_text("half")
        raise RuntimeError("compiler crashed")

    with pytest.raises(RuntimeError, match="compiler crashed"), cached_folder("key", failing, lambda: True):
        pass
    assert not any(cache.iterdir())


def train_step(num_tokens, device):
    inputs = random_inputs(num_tokens, device=device)
    tile_ops.engram_gate(inputs.x.requires_grad_(), *inputs[1:4], EPS, CLAMP).backward(inputs.grad_out)


def test_a_capture_holds_each_kernel_launched_inside_it_once(device):
    inputs = random_inputs(0, device=device)
    with tile_ops.capture_kernel_sources() as outer:
        tile_ops.engram_fused_weight(inputs.weight_hidden, inputs.weight_embed)
        with tile_ops.capture_kernel_sources() as inner:
            train_step(3, device)
    with tile_ops.capture_kernel_sources() as unused:
        pass
    train_step(3, device)
    names = ("engram_fused_weight", "engram_gate_fwd", "engram_gate_bwd", "engram_grad_w_reduce")
    assert all(f"{name}_kernel(" in source for name, source in zip(names, inner, strict=True))
    assert outer == inner
    assert unused == []


def test_a_new_token_count_loads_no_new_kernel(device, monkeypatch):
    train_step(2, device)
    loads = []
    monkeypatch.setattr(operator.DeviceKernels, "_load", lambda self, constants: loads.append(constants))
    for num_tokens in (1, 33, 700):
        train_step(num_tokens, device)
    assert loads == []
