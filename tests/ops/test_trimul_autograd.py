"""The triangle update's gradients against autograd in fp64, and its place in a model."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from asv_bench.reference.trimul import TOLERANCE, exact_gradients, gradients, random_inputs, random_weights
from tests.framework.accuracy import assert_close
from tests.framework.levels import grid, on_cards
from tests.ops import entry_contract
from tests.ops.entry_contract import CHECKS, EntryCase
from tests.ops.trimul_cases import (  # noqa: F401
    UPDATES,
    both_directions,
    both_dtypes,
    leave_nans_in_free_memory,
    on_hopper_in_turn,
)
from tile_ops import trimul_incoming, trimul_outgoing

pytestmark = pytest.mark.devices("cpu", "cuda")


def assert_gradients_match(direction, grad_out, x, mask, weights):
    leave_nans_in_free_memory(x.device)
    actual = gradients(UPDATES[direction], grad_out, x, mask, weights)
    expected = exact_gradients(grad_out, x, mask, weights, direction)
    for tensor, ours, wanted in zip((x, *weights.values()), actual, expected, strict=True):
        assert ours.dtype == tensor.dtype
        assert_close(ours, wanted, TOLERANCE if x.is_cuda else None)


@both_dtypes
@both_directions
@grid(
    "n, batch, dim",
    core=[(2, 1, 128), (37, 3, 128), (17, 2, 384), *on_cards([(150, 2, 128), (150, 1, 384), (100, 1, 768)])],
    default=on_cards([(256, 2, 128), (129, 2, 256), (130, 1, 512)]),
    full=on_cards([(130, 1, 640), (1001, 1, 128), (512, 1, 384)]),
)
def test_gradients_match_the_oracle(device, n, batch, dim, direction, dtype):
    x, mask, weights = random_inputs(n, batch, dim, device, dtype=dtype)
    assert_gradients_match(direction, torch.randn_like(x), x, mask, weights)


@both_dtypes
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_gradient_may_have_any_scale_and_x_heavy_tails(device, scale, dtype):
    x, mask, weights = random_inputs(40, 1, 128, device, cauchy=True, dtype=dtype)
    assert_gradients_match("outgoing", torch.randn_like(x) * scale, x, mask, weights)


@both_directions
@pytest.mark.parametrize("length", [0, 23])
def test_a_padded_sequence_has_gradients(device, direction, length):
    """The products of the padding are all zero, where their norm is steepest."""
    x, mask, weights = random_inputs(40, 1, 128, device)
    mask.zero_()[:, :length, :length] = 1
    assert_gradients_match(direction, torch.randn_like(x), x, mask, weights)


@grid("n, dim", core=[(20, 128), *on_cards([(150, 128)])], default=on_cards([(400, 128), (300, 384)]))
def test_a_backward_repeats_bit_for_bit(device, n, dim):
    x, mask, weights = random_inputs(n, 1, dim, device, dtype=torch.bfloat16)
    leaves = [tensor.requires_grad_() for tensor in (x, *weights.values())]
    out, grad_out = trimul_incoming(x, mask, weights), torch.randn_like(x)
    first, *others = (torch.autograd.grad(out, leaves, grad_out, retain_graph=True) for _ in range(4))
    assert all(all(map(torch.equal, first, other)) for other in others)


@pytest.mark.devices("cuda")
@pytest.mark.level(2)
def test_offsets_beyond_32_bits(device):
    if torch.cuda.mem_get_info(device)[0] < 70 << 30:
        pytest.skip("needs 70 GiB of free memory on the card")
    x, mask, weights = random_inputs(250, 270, 128, device, dtype=torch.bfloat16)
    assert x[:-1].numel() > 2**31
    grad_out = torch.zeros_like(x)
    grad_out[-1].normal_()
    grad_x, *grad_weights = gradients(trimul_outgoing, grad_out, x, mask, weights)
    expected = exact_gradients(grad_out[-1:], x[-1:], mask[-1:], weights)
    for ours, wanted in zip((grad_x[-1:], *grad_weights), expected, strict=True):
        assert_close(ours, wanted, TOLERANCE)


def entry_inputs(leading, device, dtype=torch.float32):
    x = torch.randn(*leading, 5, 5, 128, dtype=dtype, device=device)
    return {"x": x, "mask": torch.rand(x.shape[:-1], device=device) < 0.7, **random_weights(128, device)}


def call_incoming(x, mask, **weights):
    return trimul_incoming(x, mask, weights)


ENTRY = EntryCase(call=call_incoming, inputs=entry_inputs, batched=("x", "mask"), strided=("x",))


@pytest.mark.parametrize("check", CHECKS)
def test_a_model_can_call_it(device, check):
    check(ENTRY, device)


@pytest.mark.parametrize("check", [entry_contract.views, entry_contract.strided_rows_are_not_copied])
def test_bf16_may_be_a_view(device, check):
    check(replace(ENTRY, inputs=partial(entry_inputs, dtype=torch.bfloat16)), device)


@pytest.mark.level(1)
def test_a_compiled_graph_takes_a_new_length(device):
    torch.compiler.reset()
    compiled = torch.compile(trimul_outgoing, fullgraph=True, dynamic=True, backend="aot_eager")
    for n, stance in ((19, "default"), (37, "fail_on_recompile")):
        x, mask, weights = random_inputs(n, 2, 128, device)
        with torch.compiler.set_stance(stance):
            actual = gradients(compiled, x, x, mask, weights)
        assert all(map(torch.equal, actual, gradients(trimul_outgoing, x, x, mask, weights)))
