"""What generated code shows without the card, or the memory, to run it."""

import re
import shutil
from importlib import import_module

import pytest

import tile_ops
from tests.framework.levels import grid
from tests.ops.engram_cases import CLAMP, EPS, random_inputs
from tile_ops.runtime import cuda

needs_nvcc = pytest.mark.skipif(shutil.which(cuda.compiler()) is None, reason="no nvcc")
# A tensor that grows with the token count, and the start of the offset into it.
TOKEN_TENSOR_ACCESS = re.compile(r"\b(?:hidden_states|kv|output|grad_out|grad_hidden_states|grad_kv)\[([^\]]*)\]")
# The cubin's EIATTR_FRAME_SIZE record: four bytes of symbol, then the bytes of stack that a thread uses.
FRAME_SIZE = re.compile(rb"\x04\x11\x08\x00....(....)", re.DOTALL)


def build_for_h100(name, constants, folder, **keywords):
    schedule = getattr(import_module(f"tile_ops_kernels.cuda.{name}"), name)
    return cuda.build(schedule(*constants, **keywords), "sm_90a", folder)


def assert_offsets_have_64_bits(source):
    offsets = TOKEN_TENSOR_ACCESS.findall(source)
    assert offsets
    for offset in offsets:
        # Strides are constants, so a product overflows only if its constant has 32 bits.
        assert not re.search(r"\* \d{3,}", offset), offset
        assert "(int64_t)" in offset


def assert_clusters_wait_for_earlier_kernels(source):
    kernels = source.split("__launch_bounds__")[1:]
    if any("tl::cluster_" in kernel for kernel in kernels):
        assert all("cudaGridDependencySynchronize" in kernel for kernel in kernels)


@needs_nvcc
@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("engram_fused_weight", (2560,)),
        ("engram_grad_w_reduce", (2560,)),
        ("engram_gate_fwd", (7168, True)),
        ("engram_gate_fwd", (64, False)),
        ("engram_gate_bwd", (7168,)),
        ("engram_gate_bwd", (12352,)),
        ("engram_gate_bwd", (32832,)),
        ("mhc_stream_mix_fwd", (8, 2560)),
        ("mhc_stream_mix_bwd", (8, 2560, "float32")),
        ("rwkv_mm_sparsity", (4096, "float16")),
    ],
)
def test_cuda_kernels_compile_for_sm_90a_without_spills(name, constants, tmp_path):
    check_build(name, constants, tmp_path)


@needs_nvcc
@grid(
    "name, constants",
    core=[("engram_gate_bwd", (7168,)), ("rwkv_mm_sparsity", (4096, "float16", True))],
    full=[
        ("engram_gate_fwd", (7168, True)),
        ("engram_gate_bwd", (32832,)),
        ("mhc_stream_mix_fwd", (8, 2560)),
        ("mhc_stream_mix_bwd", (8, 2560, "bfloat16")),
    ],
)
def test_those_for_strided_rows_do_too(name, constants, tmp_path):
    assert "_stride_0" in check_build(name, constants, tmp_path, strided=True)


def check_build(name, constants, folder, **keywords):
    source = build_for_h100(name, constants, folder, **keywords)
    assert "__global__" in source
    frame_sizes = FRAME_SIZE.findall((folder / "kernel.so").read_bytes())
    assert {int.from_bytes(size, "little") for size in frame_sizes} == {0}
    assert str(folder) not in source
    assert_clusters_wait_for_earlier_kernels(source)
    if "gate" in name:
        assert_offsets_have_64_bits(source)
    return source


def test_cpu_gate_kernels_are_threaded_and_have_64_bit_offsets():
    inputs = random_inputs(1)
    with tile_ops.capture_kernel_sources() as sources:
        saved = tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP)[1:]
        tile_ops.engram_gate_bwd(inputs.grad_out, inputs.x, inputs.kv, inputs.weight, *saved, CLAMP)
    assert len(sources) == 2
    for source in sources:
        # TileLang only warns when it cannot prove a grid free of races, and leaves it serial.
        assert "#pragma omp parallel for" in source
        assert_offsets_have_64_bits(source)
