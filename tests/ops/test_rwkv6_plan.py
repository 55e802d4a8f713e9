"""The plans that the PyTorch and the JAX functions follow."""

from itertools import product

import pytest

from tile_ops_kernels.cpu import rwkv6 as cpu
from tile_ops_kernels.cuda import rwkv6 as cuda
from tile_ops_kernels.cuda.rwkv6.chunks import SPAN
from tile_ops_kernels.rwkv6_plan import Call
from tile_ops_kernels.sizes import ceil_div

H100_CORES = 132


def call_of(batch, length, has_state=False, has_map=False, returns_state=False):
    return Call("bfloat16", "float32", 32, 64, batch, length, has_state, has_map, returns_state)


@pytest.mark.parametrize("planner", [cpu.plan_forward, cpu.plan_backward, cuda.plan_forward, cuda.plan_backward])
def test_each_tensor_is_given_or_written_once_before_it_is_read(planner):
    starts = [(), ("initial_state",), ("initial_state", "state_map")]
    for length, start, returns_state in product((1, 70, 4096), starts, (False, True)):
        plan = planner(call_of(1, length, len(start) > 0, len(start) > 1, returns_state), H100_CORES)
        given = {*"rkvwu", "grad_out", *start, *(["grad_state"] if returns_state else [])}
        assert not given & {*plan.created, *plan.absent}
        written = []
        for launch in plan.launches:
            assert {*launch.rows, *launch.reads} <= {*given, *written, *plan.absent}
            written += [name for name in launch.writes if name not in plan.absent]
        assert sorted(written) == sorted(plan.created)


@pytest.mark.parametrize(
    ("batch", "length", "pieces"), [(1, 4096, 8), (2, 4096, 4), (4, 4096, 1), (8, 4096, 1), (1, 400, 3), (1, 300, 1)]
)
def test_only_a_few_long_sequences_are_cut(batch, length, pieces):
    assert cuda.count_pieces(call_of(batch, length), H100_CORES) == pieces


def test_no_piece_is_empty():
    for heads, length in product((1, 20, 32, 50), range(1, 6000, 31)):
        pieces, spans = cuda.count_pieces(call_of(1, length)._replace(heads=heads), H100_CORES), ceil_div(length, SPAN)
        assert (pieces - 1) * ceil_div(spans, pieces) < spans
