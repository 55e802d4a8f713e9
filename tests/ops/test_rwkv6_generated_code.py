"""What the generated WKV kernels show without the card, or the memory, to run them."""

import re

import pytest
import torch

import tile_ops
from tests.ops.rwkv6_cases import random_inputs
from tests.ops.test_generated_code import FRAME_SIZE, build_for_h100, needs_nvcc

# A tensor that grows with the batch or the length, and the offset into it up to the first inner index.
LARGE_TENSOR_ACCESS = re.compile(r"\b(?:[vw]|output|grad_out|grad_[rkw]|\w+_state|checkpoints|state_grads)\[([^\]]*)\]")


def assert_offsets_have_64_bits(source):
    offsets = LARGE_TENSOR_ACCESS.findall(source)
    assert offsets
    # Strides are constants, so a product overflows only if its constant has 32 bits.
    assert not [offset for offset in offsets if re.search(r"\* \d{3,}", offset)]


@needs_nvcc
@pytest.mark.parametrize(
    ("kernel", "head_size", "stack_bytes"),
    [
        # A sweep may keep an address or two on the stack. Each reload there waits for the L2 cache.
        pytest.param("sweep", 64, 16, marks=pytest.mark.level(1)),
        pytest.param("sweep", 128, 16, marks=pytest.mark.level(2)),
        pytest.param("reverse_sweep", 64, 16, marks=pytest.mark.level(2)),
        pytest.param("summary", 64, 16, marks=pytest.mark.level(2)),
        pytest.param("reverse_summary", 64, 16, marks=pytest.mark.level(2)),
        pytest.param("step", 64, 0, marks=pytest.mark.level(2)),
        pytest.param("key_gradients", 64, 0, marks=pytest.mark.level(1)),
    ],
)
def test_cuda_kernels_compile_for_sm_90a_with_their_tiles_in_registers(kernel, head_size, stack_bytes, tmp_path):
    source = build_for_h100("rwkv6", (kernel, "bfloat16", "bfloat16", 32, head_size), tmp_path)
    frame_sizes = FRAME_SIZE.findall((tmp_path / "kernel.so").read_bytes())
    assert max(int.from_bytes(size, "little") for size in frame_sizes) <= stack_bytes
    assert_offsets_have_64_bits(source)


def test_cpu_kernels_are_threaded_and_have_64_bit_offsets():
    inputs = random_inputs(1, 2)
    with tile_ops.capture_kernel_sources() as sources:
        tile_ops.rwkv6_wkv_bwd(torch.ones_like(tile_ops.rwkv6_wkv(*inputs)), *inputs)
    assert len(sources) == 4
    for source in sources:
        # TileLang only warns when it cannot prove a grid free of races, and leaves it serial.
        assert "#pragma omp parallel for" in source
        assert_offsets_have_64_bits(source)
