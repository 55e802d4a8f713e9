"""The WKV kernels against the oracle."""

from itertools import pairwise

import pytest
import torch

import tile_ops
from asv_bench.reference import rwkv6 as reference
from tests.framework.accuracy import assert_close
from tests.framework.levels import grid, on_cards
from tests.ops.rwkv6_cases import BF16, FP16, FP32, HEADS, assert_all_close, random_inputs, random_states

pytestmark = pytest.mark.devices("cpu", "cuda")
# Around a chunk of 16 tokens, a segment of 32 and a span of 64.
RAGGED_LENGTHS = (1, 2, 15, 17, 33, 63, 64, 65, 130)
# CUDA cuts a few sequences of this length into three pieces, of which the last is short and ragged.
CUT_LENGTH = 400


def check(inputs, head_size=64, **start):
    """Compare both results and all gradients."""
    dtype = inputs[0].dtype
    output, state = tile_ops.rwkv6_wkv(*inputs, head_size, return_state=True, **start)
    assert (output.dtype, state.dtype) == (FP32 if dtype is FP16 else dtype, FP32)
    assert_all_close((output, state), reference.wkv(*inputs, head_size, **start), dtype)
    arguments = (torch.randn_like(output), *inputs, head_size)
    options = {**start, "grad_state": torch.randn_like(state) if start else None}
    gradients = tile_ops.rwkv6_wkv_bwd(*arguments, **options)
    assert [gradient.dtype for gradient in gradients[:5]] == [tensor.dtype for tensor in inputs]
    assert_all_close(gradients, reference.wkv_bwd(*arguments, **options), dtype)


def test_the_oracle_gives_a_case_worked_by_hand():
    r, k, v = (torch.tensor(rows).view(1, 2, 2) for rows in ([1.0, 2, 3, 4], [5.0, 6, 7, 8], [1.0, -1, 2, 0]))
    w = torch.tensor([0.5, 0.25], dtype=torch.float64).log().neg().log().expand(1, 2, 2)
    output, state = reference.wkv(r, k, v, w, torch.tensor([1.0, 0.5]), 2, initial_state=torch.eye(2)[None])
    assert output.flatten().tolist() == pytest.approx([12, -9, 114.5, -38])
    assert state.flatten().tolist() == pytest.approx([16.75, -2.5, 17.5, -1.4375])


def test_the_oracle_follows_the_definition_token_by_token():
    *by_token, u = inputs = [tensor.double() for tensor in random_inputs(2, 2 * reference.CHUNK + 3, head_size=4)]
    state = first = random_states(2, head_size=4).double()
    outputs = []
    for r, k, v, w in zip(*(tensor.unflatten(2, (-1, 4)).unbind(1) for tensor in by_token), strict=True):
        added = k[..., None] * v[..., None, :]
        outputs.append((r[..., None, :] @ (state + u.view(-1, 4, 1) * added)).flatten(1))
        state = (-w.exp()).exp()[..., None] * state + added
    torch.testing.assert_close(reference.wkv(*inputs, 4, initial_state=first), (torch.stack(outputs, 1), state))


def test_the_oracles_gradients_by_pieces_equal_those_of_the_whole(monkeypatch):
    monkeypatch.setitem(reference.PIECE_ELEMENTS, "cpu", 1)
    inputs = random_inputs(2, 2 * reference.CHUNK + 3, head_size=4)
    *leaves, state = [tensor.double().requires_grad_() for tensor in (*inputs, random_states(1, head_size=4))]
    results = reference.wkv(*leaves, 4, initial_state=state)
    grads = [torch.randn_like(result) for result in results]
    by_pieces = reference.wkv_bwd(grads[0], *leaves, 4, initial_state=state, grad_state=grads[1])
    torch.testing.assert_close(by_pieces, torch.autograd.grad(results, (*leaves, state), grads))


@grid(
    "dtype, head_size",
    core=[(BF16, 64), (FP32, 64)],
    default=[(FP16, 32)],
    # A pair takes 30 s to compile for CUDA.
    full=[(FP32, 32), (FP32, 128), (FP16, 64), (FP16, 128), (BF16, 32), (BF16, 128)],
)
def test_every_type_and_head_size_at_ragged_lengths(device, dtype, head_size):
    for length in RAGGED_LENGTHS:
        inputs = random_inputs(2, length, device, dtype, head_size)
        if head_size == 128:
            # The other type and shape of `u`; a test of their own would compile every kernel again.
            inputs[4] = torch.randn(HEADS, head_size, device=device)
        check(inputs, head_size, initial_state=random_states(2, device, head_size))
    check(inputs, head_size)
    if device.type == "cuda":
        # A memory so long that every piece counts in the last.
        *by_token, _ = random_inputs(2, CUT_LENGTH, device, dtype, head_size, w_range=(-8, -3))
        check([*by_token, inputs[4]], head_size, initial_state=random_states(2, device, head_size))


@grid("batch, length", core=[], full=on_cards([(88, 4096), (11, 4096), (1, 4100), (1400, 1)]))
def test_as_much_work_as_the_tracked_sizes(device, batch, length):
    check(random_inputs(batch, length, device, BF16), initial_state=random_states(batch, device))


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize("w_range", [(-8, -8), (-8, -6), (-1, 1), (3, 4), (4, 4)])
def test_extreme_decays(device, dtype, w_range):
    """At w = 4 its gradient is near 1e-21, and still has to be right."""
    check(random_inputs(1, 150, device, dtype, w_range=w_range))


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize("varies_by", [(1, 150, 1), (1, 1, HEADS * 64), (1, 150, HEADS * 64)])
def test_both_extremes_side_by_side(device, dtype, varies_by):
    inputs = random_inputs(1, 150, device, dtype)
    inputs[3][:] = torch.where(torch.rand(varies_by, device=device) < 0.1, 4.0, -8.0)
    check(inputs)


@pytest.mark.level(1)
def test_rounding_does_not_build_up_over_a_long_memory(device):
    """A decay of exp(-exp(-8)) rounded to fp32 would by itself miss the bound here."""
    inputs = random_inputs(1, 6000, device, w_range=(-8, -8))
    assert_all_close(tile_ops.rwkv6_wkv(*inputs, return_state=True), reference.wkv(*inputs), FP32)


@pytest.mark.parametrize("w", [-float("inf"), -100.0, 30.0, float("inf")])
@grid("length", core=[1, 70, *on_cards([CUT_LENGTH])])
def test_the_forward_takes_any_decay(device, w, length):
    inputs, state = random_inputs(1, length, device), random_states(1, device)
    inputs[3][:, ::3] = w
    results = tile_ops.rwkv6_wkv(*inputs, initial_state=state, return_state=True)
    assert_all_close(results, reference.wkv(*inputs, initial_state=state), FP32)


@pytest.mark.level(1)
def test_fp16_inputs_may_sum_past_the_range_of_fp16(device):
    inputs = random_inputs(1, 70, device, FP16, 32)
    for tensor in inputs[:3]:
        tensor *= 300
    output = tile_ops.rwkv6_wkv(*inputs, 32)
    assert output.abs().max() > 1e6
    assert_close(output, reference.wkv(*inputs, 32)[0], 4e-3)


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize("cuts", [(64,), (37,), (1, 2, 3, 149)])
def test_pieces_joined_by_their_states_equal_the_whole(device, dtype, cuts):
    *by_token, u = random_inputs(2, 150, device, dtype)
    outputs, state = [], None
    for start, end in pairwise((0, *cuts, 150)):
        piece = [tensor[:, start:end].contiguous() for tensor in by_token]
        output, state = tile_ops.rwkv6_wkv(*piece, u, initial_state=state, return_state=True)
        outputs.append(output)
    whole = tile_ops.rwkv6_wkv(*by_token, u, return_state=True)
    assert_all_close((torch.cat(outputs, 1), state), [result.double() for result in whole], dtype)


@grid("length", core=[1, 20, *on_cards([CUT_LENGTH])])
@pytest.mark.parametrize(
    ("states", "indices"),
    [(None, None), (1, None), (4, None), (1, [0, 0, 0, 0]), (4, [3, 2, 1, 0]), (6, [5, 0, 5, 2])],
)
def test_each_sequence_starts_from_its_state(device, length, states, indices):
    initial_state = random_states(states, device) if states else random_states(1, device)[0]
    before = initial_state.clone()
    state_map = indices and torch.tensor(indices, dtype=torch.int32 if states == 4 else torch.int64, device=device)
    check(random_inputs(4, length, device), initial_state=initial_state, state_map=state_map)
    assert torch.equal(initial_state, before)


@pytest.mark.parametrize("length", [1, 70])
def test_asking_for_the_state_does_not_change_the_output(device, length):
    inputs = random_inputs(2, length, device, BF16)
    assert torch.equal(tile_ops.rwkv6_wkv(*inputs), tile_ops.rwkv6_wkv(*inputs, return_state=True)[0])


@pytest.mark.parametrize(("batch", "length", "heads"), [(0, 5, HEADS), (2, 0, HEADS), (2, 5, 0)])
def test_empty_input_passes_the_state_through(device, batch, length, heads):
    inputs = random_inputs(batch, length, device, heads=heads)
    check(inputs)
    check(inputs, initial_state=random_states(1, device, heads=heads))
    check(inputs, initial_state=random_states(3, device, heads=heads), state_map=torch.full((batch,), 2, device=device))


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize("poisoned", range(4), ids="rkvw")
def test_a_nan_shows_in_its_own_head_and_sequence_only(device, dtype, poisoned):
    inputs = random_inputs(2, 70, device, dtype)
    inputs[poisoned][1, 0, 64] = torch.nan
    spoilt = tile_ops.rwkv6_wkv(*inputs).isnan().view(2, 70, HEADS, 64).any(3).any(1)
    assert spoilt.tolist() == [[False] * HEADS, [False, True, False]]


def test_the_same_bits_twice(device):
    inputs = random_inputs(5, CUT_LENGTH, device, BF16)
    start = {"initial_state": random_states(2, device), "state_map": torch.tensor([1, 0, 1, 1, 1], device=device)}

    def run():
        output, state = tile_ops.rwkv6_wkv(*inputs, return_state=True, **start)
        return output, state, *tile_ops.rwkv6_wkv_bwd(output, *inputs, grad_state=state, **start)

    assert all(map(torch.equal, run(), run()))


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("length", [1, 70, CUT_LENGTH])
def test_strided_rows_give_the_bits_of_dense_ones(device, length):
    *by_token, u = random_inputs(2, length, device, BF16)
    # Each has other strides, and the sequences of `w` lie apart too.
    r, k = torch.cat(by_token[:2], -1).chunk(2, -1)
    w = torch.cat([by_token[3]] * 3, -1).repeat(1, 2, 1)[:, :length, : HEADS * 64]

    def run(*tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        output = tile_ops.rwkv6_wkv(*leaves)
        return output, *torch.autograd.grad(output, leaves, tensors[0])

    assert all(map(torch.equal, run(r, k, by_token[2], w, u), run(*by_token, u)))


def test_a_new_batch_length_or_start_runs_the_same_kernel(device):
    with tile_ops.capture_kernel_sources() as sources:
        tile_ops.rwkv6_wkv(*random_inputs(1, 5, device))
        tile_ops.rwkv6_wkv(*random_inputs(3, 70, device), initial_state=random_states(3, device), return_state=True)
    assert len(sources) == 1


def need_gigabytes(count):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < count * 2**30:
        pytest.skip(f"needs {count} GiB free on the card")


@pytest.mark.level(2)
@pytest.mark.devices("cuda")
def test_tokens_and_checkpoints_beyond_32_bit_offsets(device):
    need_gigabytes(40)
    x = torch.randn(1, 2**31 // (HEADS * 64) + 300, HEADS * 64, dtype=BF16, device=device)
    u = torch.randn(HEADS * 64, dtype=BF16, device=device)
    # With a normal w, nothing is left of a token 100 steps later.
    tail = x[:, -300:]
    assert_close(tile_ops.rwkv6_wkv(x, x, x, x, u)[:, -200:], reference.wkv(*[tail] * 4, u)[0][:, -200:])
    torch.cuda.empty_cache()
    gradients = [gradient[:, -200:].clone() for gradient in tile_ops.rwkv6_wkv_bwd(x, x, x, x, x, u)[:4]]
    torch.cuda.empty_cache()
    assert_all_close(gradients, [gradient[:, -200:] for gradient in reference.wkv_bwd(*[tail] * 5, u)[:4]], BF16)


@pytest.mark.level(2)
@pytest.mark.devices("cuda")
@pytest.mark.parametrize("length", [1, 2])
def test_states_beyond_32_bit_offsets(device, length):
    need_gigabytes(20)
    batch = 2**31 // (HEADS * 64 * 64) + 2
    *by_token, u = random_inputs(batch, length, device, BF16)
    states = random_states(batch, device)
    results = [x[-2:].clone() for x in tile_ops.rwkv6_wkv(*by_token, u, initial_state=states, return_state=True)]
    expected = reference.wkv(*(tensor[-2:] for tensor in by_token), u, initial_state=states[-2:])
    del states
    torch.cuda.empty_cache()
    assert_all_close(results, expected, BF16)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("length", [1, 20, CUT_LENGTH])
def test_a_captured_graph_follows_the_map_and_answers_a_bad_index_with_nan(device, length):
    inputs, states = random_inputs(3, length, device), random_states(2, device)
    start = {"initial_state": states, "state_map": torch.zeros(3, dtype=torch.int64, device=device)}
    expected = tile_ops.rwkv6_wkv(*inputs, initial_state=states[1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = tile_ops.rwkv6_wkv(*inputs, **start)
    start["state_map"].copy_(torch.tensor([1, 2, -1]))
    graph.replay()
    assert torch.equal(output[0], expected[0])
    assert output[1:].isnan().all()
