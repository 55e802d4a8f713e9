"""A kernel may let the next one start before it has written its result. Operators must still wait for that result."""

from functools import partial

import pytest
import tilelang.language as T
import torch

import tile_ops
from asv_bench.reference import trimul
from tests.ops.engram_cases import CLAMP, EPS, random_inputs
from tile_ops.runtime import cuda

pytestmark = pytest.mark.devices("cuda")
THREADS = 256


def late_copy_program():
    size = T.dynamic("size", "int32")

    @T.prim_func
    def late_copy(source: T.Tensor((size,), "bfloat16"), target: T.Tensor((size,), "bfloat16")):
        with T.Kernel(1, threads=THREADS):
            T.pdl_trigger()
            for _ in T.serial(200):
                T.call_extern("handle", "__nanosleep", 100_000)
            for i in T.serial(T.get_thread_binding(), size, THREADS):
                target[i] = source[i]

    return late_copy


def sparse_product(device):
    v = torch.randn(777, 256, dtype=torch.bfloat16, device=device)
    return partial(tile_ops.rwkv_mm_sparsity, v=v), v[:, 0].contiguous()


def gate_backward(device):
    inputs = random_inputs(3, 7168, device)
    tensors = inputs.x, inputs.kv, inputs.weight
    saved = tile_ops.engram_gate_fwd(*tensors, EPS, CLAMP)[1:]
    return lambda grad_out: tile_ops.engram_gate_bwd(grad_out, *tensors, *saved, CLAMP)[0], inputs.grad_out


def triangle_update(device):
    if torch.cuda.get_device_capability(device)[0] != 9:
        pytest.skip("the kernels need compute capability 9.x")
    x, mask, weights = trimul.random_inputs(20, 1, 128, device, dtype=torch.bfloat16)
    return partial(tile_ops.trimul_outgoing, mask=mask, weights=weights), x


@pytest.mark.parametrize("case", [sparse_product, gate_backward, triangle_update])
def test_kernels_in_clusters_wait_for_an_input_that_is_written_late(device, case, tmp_path):
    cuda.build(late_copy_program(), cuda.target(device), tmp_path)
    late_copy = cuda.load(tmp_path, device)
    call, tensor = case(device)
    expected = call(tensor)
    # The first launch of a kernel loads it, which may wait for the card.
    for _ in range(2):
        late = torch.zeros_like(tensor)
        late_copy(tensor.view(-1), late.view(-1))
        assert torch.equal(call(late), expected)
