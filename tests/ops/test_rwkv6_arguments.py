"""Each mistake in a WKV call is named, with and without autograd."""

import pytest
import torch

import tile_ops
from tests.ops.rwkv6_cases import HEADS, random_inputs, random_states

CHANNELS = HEADS * 64
SHAPE = (2, 5, CHANNELS)


def arguments(**changes):
    valid = dict(zip("rkvwu", random_inputs(2, 5), strict=True))
    return {**valid, "initial_state": random_states(3), "state_map": torch.tensor([2, 0]), **changes}


MISTAKES = [
    ({"r": [1.0]}, TypeError, "r must be a torch.Tensor, got list"),
    ({"r": torch.ones(SHAPE).double()}, TypeError, "r must have dtype .* got torch.float64"),
    ({"r": torch.ones(CHANNELS)}, ValueError, r"r must have shape \(..., length, channels\), got \(192,\)"),
    ({"k": None}, TypeError, "k must be a torch.Tensor, got NoneType"),
    ({"k": torch.ones(SHAPE).half()}, TypeError, "k must have dtype torch.float32, got torch.float16"),
    ({"k": torch.ones(SHAPE, device="meta")}, ValueError, "k must be on cpu .* got meta"),
    ({"v": torch.ones(2, 4, CHANNELS)}, ValueError, r"v must have shape \(2, 5, 192\), got \(2, 4, 192\)"),
    ({"u": 0.5}, TypeError, "u must be a torch.Tensor, got float"),
    ({"u": torch.ones(64)}, ValueError, r"u must have 192 elements, .* got shape \(64,\)"),
    ({"u": torch.ones(CHANNELS).half()}, TypeError, "u must have dtype torch.float32, got torch.float16"),
    ({"head_size": 64.0}, TypeError, "head_size must be an int, got float"),
    ({"head_size": 0}, ValueError, r"head_size must be one of \(32, 64, 128\), got 0"),
    ({"head_size": 128}, ValueError, r"multiple of head_size \(128\) channels, got 192"),
    ({"return_state": 1}, TypeError, "return_state must be a bool, got int"),
    ({"initial_state": 0}, TypeError, "initial_state must be a torch.Tensor, got int"),
    ({"initial_state": random_states(3).bfloat16()}, TypeError, "initial_state must have dtype torch.float32"),
    ({"initial_state": torch.ones(64, 64)}, ValueError, r"initial_state must have shape \(3, 64, 64\).*got \(64, 64\)"),
    ({"initial_state": random_states(2)[None]}, ValueError, r"or the leading axes of r, got \(1, 2, 3, 64, 64\)"),
    ({"initial_state": None}, ValueError, "state_map needs an initial_state"),
    ({"initial_state": random_states(0)}, ValueError, "state_map must index the 0 states"),
    ({"state_map": None}, ValueError, "initial_state must hold 1 state or one for each of the 2 sequences, got 3"),
    ({"state_map": [0, 1]}, TypeError, "state_map must be a torch.Tensor, got list"),
    ({"state_map": torch.zeros(2)}, TypeError, "state_map must have dtype .* got torch.float32"),
    ({"state_map": torch.tensor([0])}, ValueError, r"state_map must have shape \(2,\), got \(1,\)"),
    ({"state_map": torch.tensor([0, 3])}, ValueError, "state_map must index the 3 states .* got 3 for sequence 1"),
    ({"state_map": torch.tensor([-1, 0])}, ValueError, "got -1 for sequence 0"),
    ({"state_map": torch.tensor([0, 2**32])}, ValueError, "got 4294967296 for sequence 1"),
]


@pytest.mark.parametrize("differentiable", [False, True])
@pytest.mark.parametrize(("changes", "error", "message"), MISTAKES, ids=[message for *_, message in MISTAKES])
def test_a_mistake_is_named(changes, error, message, differentiable):
    given = arguments(**changes)
    given["w" if "u" in changes else "u"].requires_grad_(differentiable)
    with pytest.raises(error, match=message):
        tile_ops.rwkv6_wkv(**given)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"grad_out": torch.ones(SHAPE).bfloat16()}, TypeError, "grad_out must have dtype torch.float32"),
        ({"grad_out": torch.ones(2, 6, CHANNELS)}, ValueError, r"grad_out must have shape \(2, 5, 192\)"),
        ({"r": torch.ones(SHAPE, device="meta")}, NotImplementedError, "rwkv6 has no kernel for meta .* cpu, cuda"),
        ({"v": torch.ones(2 * 5 * CHANNELS + 1)[1:].view(SHAPE)}, ValueError, "v must be aligned"),
        ({"w": torch.ones(CHANNELS).expand(SHAPE)}, ValueError, "w must be contiguous"),
        ({"initial_state": random_states(3).mT}, ValueError, "initial_state must be contiguous"),
        ({"grad_state": random_states(3)}, ValueError, r"grad_state must have shape \(2, 3, 64, 64\)"),
        ({"state_map": torch.tensor([0, 3])}, ValueError, "got 3 for sequence 1"),
    ],
)
def test_a_mistake_in_the_backward_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        tile_ops.rwkv6_wkv_bwd(**{"grad_out": torch.ones(SHAPE), **arguments(**changes)})


@pytest.mark.devices("cuda")
def test_an_index_out_of_range_is_an_error_on_a_card(device):
    given = {name: tensor.to(device) for name, tensor in arguments(state_map=torch.tensor([0, 3])).items()}
    with pytest.raises(ValueError, match="got 3 for sequence 1"):
        tile_ops.rwkv6_wkv(**given)
