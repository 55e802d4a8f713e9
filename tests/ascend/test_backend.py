"""The Ascend backend's dealings with torch_npu and with CANN's tools."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import tvm_ffi
from tilelang.ascend import torch_exchange
from tilelang.contrib import bisheng

from tests.ascend.programs import scale_rows
from tile_ops.runtime import ascend
from tile_ops.runtime.backend import compiler_identity
from tile_ops_kernels.ascend.chip import BUFFER_BYTES

CARD = SimpleNamespace(type="npu", index=1)
# Notes its arguments, and writes its own name to the output file.
TOOL = """#!/bin/sh
if [ "$1" = --version ]; then echo "clang version 15"; exit; fi
echo "$@" > "$0.arguments"
for last; do :; done
echo "output of $(basename "$0")" > "$last"
"""


@pytest.fixture
def chip(monkeypatch):
    properties = SimpleNamespace(name="Ascend950PR_9579", vector_core_num=56)
    monkeypatch.setattr(torch, "npu", SimpleNamespace(get_device_properties={1: properties}.get), raising=False)
    monkeypatch.delenv(ascend.CORE_CAP_VARIABLE, raising=False)
    monkeypatch.delenv("ASCEND_NPU_ARCH", raising=False)
    return properties


@pytest.fixture
def tools(tmp_path, monkeypatch):
    folder = tmp_path / "cann" / "bin"
    folder.mkdir(parents=True)
    for name in ("bisheng", "ld.lld"):
        (folder / name).write_text(TOOL)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("BISHENG_HOME", str(folder.parent))
    monkeypatch.setenv("TILELANG_DISABLE_CACHE", "1")
    yield folder
    bisheng.get_bisheng_version.cache_clear()


@pytest.mark.parametrize(("cap", "cores"), [("", 56), ("8", 8), (" 1\r\n", 1), ("56", 56), ("1000", 56)])
def test_the_cap_only_lowers_the_core_count(chip, monkeypatch, cap, cores):
    monkeypatch.setenv(ascend.CORE_CAP_VARIABLE, cap)
    assert ascend.cores(CARD) == cores


@pytest.mark.parametrize("cap", ["0", "-4", "2.5", "all", "8,8", "²"])
def test_a_bad_cap_is_named(chip, monkeypatch, cap):
    monkeypatch.setenv(ascend.CORE_CAP_VARIABLE, cap)
    with pytest.raises(ValueError, match=f"TILE_OPS_NUM_VECTOR_CORES must be a whole number from 1, got '{cap}'.* 56"):
        ascend.cores(CARD)


def test_other_chips_are_refused(chip):
    assert ascend.target(CARD) == "dav-3510"
    chip.name = "Ascend910B3"
    with pytest.raises(NotImplementedError, match=r"kernels for the Ascend 950 .* is an Ascend910B3"):
        ascend.target(CARD)


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("BISHENG_HOME", raising=False)
    with pytest.raises(RuntimeError, match=r"bisheng.*source its set_env\.sh"):
        compiler_identity(ascend)


def test_the_library_holds_what_the_toolkit_compiled_and_linked(tools, tmp_path):
    assert compiler_identity(ascend).startswith(str(tools.resolve() / "bisheng"))
    source = ascend.build(scale_rows(), "dav-3510", tmp_path)
    assert "__global__ __vector__ void scale_rows_kernel" in source
    assert str(tmp_path) not in source
    assert "--npu-arch=dav-3510" in (tools / "bisheng.arguments").read_text()
    assert b"output of ld.lld" in (tmp_path / "kernel.so").read_bytes()


def test_the_buffer_may_be_filled_but_not_exceeded(tools, tmp_path):
    widest = BUFFER_BYTES // (3 * 32) * 8
    ascend.build(scale_rows(widest), "dav-3510", tmp_path)
    (tmp_path / "kernel.so").unlink()
    with pytest.raises(ValueError, match=r"scale_rows cannot run .* x of shape \(6, 128\): it needs 254,016 bytes"):
        ascend.build(scale_rows(widest + 8), "dav-3510", tmp_path)
    assert not (tmp_path / "kernel.so").exists()


@pytest.mark.emulated
@pytest.mark.level(1)
def test_npu_tensors_reach_the_runtime_on_torch_npus_current_stream(pytestconfig):
    probe = Path(__file__).with_name("npu_tensor_probe.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", probe]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_among_several_cards_a_launch_makes_its_own_current(monkeypatch, tmp_path):
    events = []

    @contextmanager
    def make_current(device):
        events.append(device)
        yield
        events.append("restored")

    (tmp_path / "symbol.txt").write_text("entry")
    monkeypatch.setattr(torch, "npu", SimpleNamespace(device_count=lambda: 2, device=make_current), raising=False)
    monkeypatch.setattr(torch_exchange, "install_torch_npu_stream_exchange", lambda: None)
    monkeypatch.setattr(tvm_ffi, "load_module", lambda path: {"entry": events.append})
    ascend.load(tmp_path, CARD)("launched")
    assert events == [CARD, "launched", "restored"]
