"""`engram_gate` under autograd, and as a model calls it."""

from dataclasses import replace
from functools import partial

import pytest
import torch

import tile_ops
from asv_bench.reference import engram as reference
from asv_bench.reference.precision import exact
from tests.framework.accuracy import assert_close
from tests.framework.levels import grid, on_cards
from tests.ops.engram_cases import CLAMP, EPS, HIDDEN, WEIGHT_GRADIENT_TOLERANCE, random_inputs
from tests.ops.entry_contract import CHECKS, EntryCase, leading_axes, results, views


def check_gradients(gate, inputs):
    leaves = [tensor.clone().requires_grad_() for tensor in inputs[:4]]
    output = gate(*leaves, EPS, CLAMP)
    grads = torch.autograd.grad(output, leaves, inputs.grad_out)

    x, kv, weight_hidden, weight_embed = wide = [exact(tensor).requires_grad_() for tensor in inputs[:4]]
    expected_output = reference.gate_formula(x, kv, weight_hidden * weight_embed, EPS, CLAMP)[0]
    expected = torch.autograd.grad(expected_output, wide, exact(inputs.grad_out))
    assert_close(output, expected_output)
    tolerances = (None, None, WEIGHT_GRADIENT_TOLERANCE, WEIGHT_GRADIENT_TOLERANCE)
    for actual, wanted, tolerance in zip(grads, expected, tolerances, strict=True):
        assert actual.dtype == torch.bfloat16
        assert_close(actual, wanted, tolerance)


@grid("num_tokens", core=[37], default=[0, 1], full=on_cards([8001]))
def test_gradients(device, num_tokens):
    check_gradients(tile_ops.engram_gate, random_inputs(num_tokens, device=device))


def test_the_incoming_gradient_may_have_any_layout(device):
    inputs = random_inputs(5, device=device)
    expanded = inputs.grad_out[:1].expand_as(inputs.x)
    misaligned = torch.cat([inputs.grad_out.new_zeros(1), inputs.grad_out.flatten()])[1:].view_as(inputs.x)
    for grad_out in (expanded, misaligned):
        check_gradients(tile_ops.engram_gate, inputs._replace(grad_out=grad_out))


@pytest.mark.level(1)
def test_inductor_compiles_it_to_one_graph_for_all_token_counts(device):
    torch.compiler.reset()
    compiled = torch.compile(tile_ops.engram_gate, fullgraph=True, dynamic=True)
    check_gradients(compiled, random_inputs(7, device=device))
    with torch.compiler.set_stance("fail_on_recompile"):
        check_gradients(compiled, random_inputs(12, device=device))


def entry_inputs(leading, device, kv_row=(5 * HIDDEN,)):
    shapes = {"hidden_states": (*leading, 4, HIDDEN), "kv": (*leading, *kv_row)}
    shapes |= dict.fromkeys(("weight_hidden", "weight_embed"), (4, HIDDEN))
    return {name: torch.randn(shape, dtype=torch.bfloat16, device=device) for name, shape in shapes.items()}


ENTRY = EntryCase(
    call=lambda **tensors: tile_ops.engram_gate(**tensors, eps=EPS, clamp_value=CLAMP),
    inputs=entry_inputs,
    batched=("hidden_states", "kv"),
    strided=("hidden_states", "kv"),
)


@pytest.mark.parametrize("check", CHECKS)
def test_a_model_can_call_it(device, check):
    check(ENTRY, device)


@pytest.mark.parametrize("check", [leading_axes, views])
def test_kv_may_have_an_axis_for_its_five_rows(device, check):
    check(replace(ENTRY, inputs=partial(entry_inputs, kv_row=(5, HIDDEN))), device)


@grid("hidden", core=[], full=on_cards([2560, 7168, 32832]))
def test_strided_rows_at_a_model_s_size(device, hidden):
    inputs = random_inputs(301, hidden, device)
    x, kv = torch.cat([inputs.x.flatten(1), inputs.kv], 1).split([4 * hidden, 5 * hidden], 1)
    tensors = dict(zip(entry_inputs((), device), inputs[:4], strict=True))
    strided = results(ENTRY, {**tensors, "hidden_states": x.unflatten(1, (4, hidden)), "kv": kv})
    for actual, expected in zip(strided, results(ENTRY, tensors), strict=True):
        assert_close(actual, exact(expected))


def test_inference_runs_the_kernel_that_saves_nothing(device):
    inputs = random_inputs(5, device=device)
    with tile_ops.capture_kernel_sources() as lean:
        expected = tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP, save_for_backward=False)[0]
    inputs.x.requires_grad_()
    with torch.inference_mode(), tile_ops.capture_kernel_sources() as launched:
        output = tile_ops.engram_gate(*inputs[:4], EPS, CLAMP)
    assert torch.equal(output, expected)
    assert launched[-1:] == lean


def test_autograd_notices_that_a_saved_tensor_was_overwritten(device):
    inputs = random_inputs(0, device=device)
    weights, saved = (inputs.weight_hidden, inputs.weight_embed), inputs.weight
    writers = (
        lambda: tile_ops.engram_fused_weight(*weights, out=saved),
        lambda: tile_ops.engram_grad_w_reduce(inputs.weight[None], *weights, saved, inputs.weight),
    )
    for overwrite in writers:
        loss = (inputs.weight.requires_grad_() * saved).sum()
        overwrite()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
