"""What is particular to the Ascend schedules of the stream mix."""

from itertools import product

import pytest
import torch

import tile_ops
from asv_bench.engram import HIDDEN_SIZES
from tests.ascend.generated_code import expect_hardware_loops
from tests.ascend.shapes import CORE_COUNTS, token_counts
from tests.framework.levels import grid
from tests.ops.test_mhc import both_passes, check_results, random_inputs

pytestmark = pytest.mark.emulated


def check(*shape, **options):
    inputs = random_inputs(*shape, **options)
    check_results(both_passes(*inputs), *inputs)


@grid("hidden, cores", core=[(7168, 56)], default=[(2560, 72)], full=product(HIDDEN_SIZES, CORE_COUNTS))
@expect_hardware_loops()
def test_tracked_hidden_sizes(emulated, hidden, cores):
    for num_tokens in token_counts(cores):
        check((num_tokens,), 4, hidden)


@pytest.mark.parametrize("cores", [3])
@grid("streams, hidden", core=[(8, 4099)], full=[*product(range(1, 8), [9001]), (2, 131072)])
def test_several_ragged_tiles_on_few_cores(emulated, streams, hidden):
    check((7,), streams, hidden, grad_dtype=torch.float32)


@pytest.mark.parametrize("cores", [56])
def test_each_byte_of_the_streams_is_moved_once(emulated):
    grad_out, x, mix = random_inputs((9,), 4, 7168)
    tile_ops.mhc_stream_mix_fwd(x, mix)
    source, _, output = emulated.regions
    assert (source.read, source.read_into_l2, output.written) == (x.nbytes, 0, x.nbytes)
    tile_ops.mhc_stream_mix_bwd(grad_out, x, mix)
    grad, source, _, grad_x, grad_mix = emulated.regions
    assert (grad.read, source.read, grad_x.written, grad_mix.written) == (x.nbytes, x.nbytes, x.nbytes, mix.nbytes)
