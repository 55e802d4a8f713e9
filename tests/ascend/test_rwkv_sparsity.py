"""What is particular to the Ascend schedule of the sparse product."""

from itertools import product

import pytest
import torch

import tile_ops
from asv_bench.reference.rwkv_sparsity import mm_sparsity
from asv_bench.rwkv_sparsity import RwkvMmSparsity, compulsory_bytes, sparse_inputs
from tests.ascend.generated_code import expect_hardware_loops
from tests.ascend.shapes import CORE_COUNTS, untouched
from tests.framework.accuracy import assert_close
from tests.framework.levels import grid
from tests.ops.test_rwkv_sparsity import COLUMNS, DTYPES, check_twice, random_inputs

pytestmark = pytest.mark.emulated


@grid(
    "hidden, zeros_percent, cores",
    core=[(2048, 90, 56)],
    full=product(*RwkvMmSparsity.axes.values(), CORE_COUNTS),
)
@expect_hardware_loops()
def test_tracked_shapes_move_only_their_compulsory_bytes(emulated, hidden, zeros_percent, cores):
    inputs = sparse_inputs(hidden, zeros_percent, "cpu")
    check_twice(*inputs)
    k, v, output, _ = emulated.regions
    assert k.read + v.read + output.written == compulsory_bytes(*inputs)


@pytest.mark.parametrize("cores", [2])
@grid("dtype", core=[torch.float32], full=DTYPES)
def test_several_ragged_strips_on_few_cores(emulated, dtype):
    for num_rows in (1, 17, 301):
        check_twice(*random_inputs(num_rows, 9001, dtype))


def test_leading_axes_and_views(emulated):
    """The schedule takes one dense vector: these are copied and launched in turn."""
    k, v = random_inputs(6 * 17)
    k, v = k.view(2, 3, 17), v[:34:2]
    assert_close(tile_ops.rwkv_mm_sparsity(k, v), k.double() @ v.double())


@pytest.mark.level(2)
def test_offsets_beyond_32_bits(emulated):
    """Rows that are not read take no memory."""
    k, v = torch.zeros(2**31 // 4096 + 100, dtype=torch.float16), untouched(2**31 // 4096 + 100, 4096)
    k[-3:], v[-3:] = random_inputs(3, 4096)
    k[-1] = 1
    assert_close(tile_ops.rwkv_mm_sparsity(k, v), mm_sparsity(k[-3:], v[-3:]))


def test_the_model_converts_every_fp16_value_as_torch_does(emulated):
    values = torch.arange(60 * COLUMNS).to(torch.int16).view(torch.float16).view(60, 1, COLUMNS)
    k = torch.tensor([1.5], dtype=torch.float16)
    actual = torch.stack([tile_ops.rwkv_mm_sparsity(k, v) for v in values])
    torch.testing.assert_close(actual, (1.5 * values[:, 0].float()).half(), rtol=0, atol=0, equal_nan=True)
