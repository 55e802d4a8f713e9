"""`rwkv6_wkv` as a model calls it: under autograd, autocast and `torch.compile`."""

import math

import pytest
import torch

import tile_ops
from asv_bench.reference import rwkv6 as reference
from tests.framework.levels import grid
from tests.ops.entry_contract import CHECKS, EntryCase
from tests.ops.rwkv6_cases import BF16, FP16, FP32, HEADS, assert_all_close, random_inputs, random_states

pytestmark = pytest.mark.devices("cpu", "cuda")


def entry_inputs(leading, device):
    *by_token, u = random_inputs(math.prod(leading), 5, device, BF16)
    return {**{name: x.view(*leading, 5, HEADS * 64) for name, x in zip("rkvw", by_token, strict=True)}, "u": u.float()}


def entry_inputs_with_states(leading, device):
    states = random_states(math.prod(leading), device).view(*leading, HEADS, 64, 64)
    return {**entry_inputs(leading, device), "initial_state": states}


def entry_inputs_with_a_map(leading, device):
    start = {"initial_state": random_states(4, device), "state_map": torch.randint(4, leading, device=device)}
    return {**entry_inputs(leading, device), **start}


def with_final_state(**tensors):
    return tile_ops.rwkv6_wkv(**tensors, return_state=True)


BY_TOKEN = tuple("rkvw")
ENTRIES = {
    "plain": EntryCase(tile_ops.rwkv6_wkv, entry_inputs, BY_TOKEN, strided=BY_TOKEN, alike=BY_TOKEN),
    "states": EntryCase(
        with_final_state, entry_inputs_with_states, (*BY_TOKEN, "initial_state"), strided=BY_TOKEN, alike=BY_TOKEN
    ),
    "map": EntryCase(
        with_final_state, entry_inputs_with_a_map, (*BY_TOKEN, "state_map"), strided=BY_TOKEN, alike=BY_TOKEN
    ),
}


@pytest.mark.parametrize("check", CHECKS)
@grid("entry", core=["plain"], default=["states"], full=["map"])
def test_a_model_can_call_it(device, check, entry):
    check(ENTRIES[entry], device)


def leaves_of(tensors):
    return [tensor.requires_grad_() for tensor in tensors]


def in_two_pieces(r, k, v, w, u, state, state_map):
    first, second = ([x[:, part] for x in (r, k, v, w)] for part in (slice(5), slice(5, None)))
    head, state = tile_ops.rwkv6_wkv(*first, u, initial_state=state, state_map=state_map, return_state=True)
    return torch.cat([head, tile_ops.rwkv6_wkv(*second, u, initial_state=state)], 1)


def check_pieces(function, length, device):
    *inputs, state = leaves = leaves_of([*random_inputs(3, length, device), random_states(2, device)])
    start = {"initial_state": state, "state_map": torch.tensor([1, 1, 0], device=device)}
    output = function(*inputs, *start.values())
    grad_out = torch.randn_like(output)
    expected = reference.wkv(*inputs, **start)[0], *reference.wkv_bwd(grad_out, *inputs, **start)
    assert_all_close((output, *torch.autograd.grad(output, leaves, grad_out)), expected, FP32)


def test_gradients_flow_through_the_state_between_two_pieces(device):
    check_pieces(in_two_pieces, 80, device)


@pytest.mark.level(1)
def test_compiles_to_one_graph_for_all_lengths(device):
    compiled = torch.compile(in_two_pieces, fullgraph=True, dynamic=True, backend="aot_eager")
    check_pieces(compiled, 20, device)
    with torch.compiler.set_stance("fail_on_recompile"):
        check_pieces(compiled, 77, device)


@pytest.mark.level(1)
def test_inductor_gives_the_bits_of_eager(device):
    inputs = leaves_of(random_inputs(2, 20, device, FP16, 32))
    grad_out = torch.randn(inputs[0].shape, device=device)

    def run(function):
        output = function(*inputs, 32)
        with torch.no_grad():
            inferred = function(*inputs, 32, return_state=True)
        return output, *inferred, *torch.autograd.grad(output, inputs, grad_out)

    assert all(map(torch.equal, run(torch.compile(tile_ops.rwkv6_wkv, fullgraph=True)), run(tile_ops.rwkv6_wkv)))


def test_a_sum_of_the_output_or_of_the_state_alone(device):
    inputs = leaves_of(random_inputs(2, 20, device, BF16))
    results = output, state = tile_ops.rwkv6_wkv(*inputs, return_state=True)
    for result in results:
        grad_out, grad_state = (torch.full_like(other, other is result) for other in (output, state))
        expected = reference.wkv_bwd(grad_out, *inputs, grad_state=grad_state)[:5]
        assert_all_close(torch.autograd.grad(result.sum(), inputs, retain_graph=True), expected, BF16)


def test_a_state_can_be_tuned_alone(device):
    inputs, state = random_inputs(2, 20, device), random_states(1, device)[0].requires_grad_()
    output = tile_ops.rwkv6_wkv(*inputs, initial_state=state)
    output.sum().backward()
    assert_all_close([state.grad], reference.wkv_bwd(torch.ones_like(output), *inputs, initial_state=state)[5:], FP32)
