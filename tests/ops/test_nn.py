"""The layers of `tile_ops.nn`. `test_model.py` trains them together."""

import pytest
import torch

import tile_ops
from asv_bench.reference import trimul as trimul_reference
from tests.framework.accuracy import assert_close
from tests.ops.engram_cases import HIDDEN, random_inputs
from tests.ops.rwkv6_cases import random_inputs as wkv_inputs
from tile_ops.nn import EngramGate, Rwkv6Wkv, SparseLinear, TriangleUpdate

pytestmark = pytest.mark.devices("cpu", "cuda")


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
def test_the_triangle_update_loads_the_weights_that_the_function_takes(device, direction):
    x, mask, weights = trimul_reference.random_inputs(5, 2, 128, device)
    layer = TriangleUpdate(128, direction).to(device)
    layer.load_state_dict(weights)
    assert_close(layer(x, mask), trimul_reference.update(x, mask, weights, direction), trimul_reference.TOLERANCE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_without_autocast_parameters_get_gradients_in_their_own_dtype(device, dtype):
    for layer, inputs in [
        (EngramGate(HIDDEN), random_inputs(3, device=device)[:2]),
        (Rwkv6Wkv(192), wkv_inputs(2, 3, device, torch.bfloat16)[:4]),
        (TriangleUpdate(128), trimul_reference.random_inputs(3, 1, 128, device, dtype=torch.bfloat16)[:2]),
    ]:
        layer.to(device, dtype)(*inputs).float().square().sum().backward()
        assert all(parameter.grad.dtype is dtype and parameter.grad.any() for parameter in layer.parameters())


def test_the_wkv_layer_passes_states_on(device):
    layer, inputs = Rwkv6Wkv(192).to(device), wkv_inputs(2, 3, device, torch.bfloat16)[:4]
    options = {"initial_state": torch.randn(3, 64, 64, device=device), "return_state": True}
    assert all(map(torch.equal, layer(*inputs, **options), tile_ops.rwkv6_wkv(*inputs, layer.u, **options)))


def test_layers_made_on_the_meta_device_can_be_filled_later():
    with torch.device("meta"):
        layers = torch.nn.Sequential(EngramGate(64), Rwkv6Wkv(64), SparseLinear(16, 8))
    for layer in layers.to_empty(device="cpu"):
        layer.reset_parameters()
    assert layers[0].weight_embed.eq(1).all()
    assert layers[1].u.eq(0).all()
    assert 0 < layers[2].weight.abs().max() <= 1 / 4


@pytest.mark.parametrize(
    ("layer", "arguments", "error", "message"),
    [
        (EngramGate, (96,), ValueError, "hidden must be a positive multiple of 64, got 96"),
        (EngramGate, (2**18,), ValueError, "hidden must be at most 131072"),
        (EngramGate, (64, -1.0), ValueError, "eps must be finite and at least 0"),
        (Rwkv6Wkv, (96,), ValueError, "channels must be a positive multiple of 64, got 96"),
        (Rwkv6Wkv, (96, 48), ValueError, "head_size must be one of"),
        (SparseLinear, (0, 8), ValueError, "in_features must be positive, got 0"),
        (SparseLinear, (8, 8.0), TypeError, "out_features must be an int, got float"),
        (TriangleUpdate, (100,), ValueError, "dim must be one of 128, .*, got 100"),
        (TriangleUpdate, (128, "in"), ValueError, "direction must be 'outgoing' or 'incoming', got 'in'"),
    ],
)
def test_a_bad_argument_is_named(layer, arguments, error, message):
    with pytest.raises(error, match=message):
        layer(*arguments)


def test_importing_everything_leaves_torchs_nn_in_place():
    names = {"nn": torch.nn}
    exec("from tile_ops import *", names)
    assert names["nn"] is torch.nn
