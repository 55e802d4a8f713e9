"""The triangle update's forward against its oracle: element by element in fp32, and in L2 norm in bf16."""

import pytest
import torch

from asv_bench.reference.trimul import TOLERANCE, random_inputs, update
from asv_bench.trimul import SHAPES
from tests.framework.accuracy import assert_close
from tests.framework.levels import grid, on_cards
from tests.ops.trimul_cases import (  # noqa: F401
    UPDATES,
    both_directions,
    both_dtypes,
    leave_nans_in_free_memory,
    on_hopper_in_turn,
)
from tile_ops import capture_kernel_sources, trimul_outgoing
from tile_ops.trimul import weight_shapes

pytestmark = pytest.mark.devices("cpu", "cuda")
on_cuda = pytest.mark.devices("cuda")

MASK_DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16),
    *(torch.float8_e4m3fn, torch.float16, torch.bfloat16, torch.float64, torch.complex64),
)
MISTAKES = {
    "list": (lambda tensor: [1.0], TypeError, "got list"),
    "sparse": (lambda tensor: tensor.to_sparse(), TypeError, "got layout torch.sparse_coo"),
    "shape": (lambda tensor: tensor[..., None], ValueError, r"got \(.*, 1\)"),
    "dtype": (lambda tensor: tensor.half(), TypeError, "got torch.float16"),
    "device": (lambda tensor: tensor.to("meta"), ValueError, "got meta"),
}
# A mask has any dtype, and `x` chooses the device.
ALLOWED = {("mask", "dtype"), ("x", "device")}


def assert_matches_oracle(out, x, mask, weights, direction="outgoing"):
    assert out.dtype == x.dtype
    expected = update(x, mask, weights, direction)
    if x.dtype == torch.bfloat16:
        assert_close(out, expected, TOLERANCE if x.is_cuda else None)
    else:
        torch.testing.assert_close(out.double(), expected, rtol=TOLERANCE, atol=TOLERANCE)


@both_dtypes
@pytest.mark.parametrize("cauchy", [False, True], ids=["normal", "cauchy"])
@grid(
    "n, batch, dim",
    # At 150 every block takes more than one turn, and at 270 several blocks share a matrix.
    core=[
        (1, 1, 128),
        (37, 3, 128),
        (17, 2, 384),
        *on_cards([(150, 2, 128), (150, 1, 384), (100, 1, 768), (270, 1, 128)]),
    ],
    default=[(2, 5, 128), (15, 1, 128), *on_cards([(16, 1, 384), (255, 1, 384), (129, 2, 256), (130, 1, 512)])],
    full=on_cards([*SHAPES, (1001, 1, 128), (130, 1, 640)]),
)
def test_matches_the_oracle(device, n, batch, dim, cauchy, dtype):
    inputs = random_inputs(n, batch, dim, device, cauchy=cauchy, dtype=dtype)
    for direction, function in UPDATES.items():
        leave_nans_in_free_memory(device)
        assert_matches_oracle(function(*inputs), *inputs, direction)


@pytest.mark.parametrize("share", [0.0, 0.02, 1.0])
def test_masks_from_all_zeros_to_all_ones(device, share):
    x, mask, weights = random_inputs(70, 2, 128, device)
    mask = torch.rand_like(mask) < share
    assert_matches_oracle(trimul_outgoing(x, mask, weights), x, mask, weights)


@pytest.mark.parametrize("dtype", MASK_DTYPES, ids=str)
def test_a_mask_of_any_dtype_gives_the_same_bits(device, dtype):
    x, mask, weights = random_inputs(19, 2, 128, device)
    assert torch.equal(trimul_outgoing(x, mask.to(dtype), weights), trimul_outgoing(x, mask, weights))


@pytest.mark.parametrize(("scale", "offset"), [(0.0, 0.0), (1e-4, 0.0), (1e12, 0.0), (1.0, 1e3)])
def test_x_may_have_any_scale_and_mean(device, scale, offset):
    x, mask, weights = random_inputs(40, 1, 128, device)
    x = x * scale + offset
    assert_matches_oracle(trimul_outgoing(x, mask, weights), x, mask, weights)


@on_cuda
@pytest.mark.level(1)
@pytest.mark.parametrize("scale", [1e-2, 6.0], ids=["below_epsilon", "beyond_fp16"])
def test_products_may_be_tiny_or_large(device, scale):
    x, mask, weights = random_inputs(512, 1, 128, device)
    weights["left_proj.weight"] *= scale
    weights["right_proj.weight"] *= scale
    if scale > 1:
        # Sums of squares, which reach several times the largest fp16.
        weights["right_proj.weight"] = weights["left_proj.weight"] * 2
        mask.fill_(1)
    else:
        mask = torch.rand_like(mask) < 0.1
    assert_matches_oracle(trimul_outgoing(x, mask, weights), x, mask, weights)


@both_dtypes
@both_directions
def test_a_nan_spreads_as_in_the_oracle_and_no_further(device, direction, dtype):
    x, mask, weights = random_inputs(21, 3, 128, device, dtype=dtype)
    # Padding repeats the last i and the last j.
    x[0, 20, 20, 5] = x[1, 20, 0, 5] = x[2, 0, 20, 5] = torch.nan
    assert torch.equal(UPDATES[direction](x, mask, weights).isnan(), update(x, mask, weights, direction).isnan())


@both_dtypes
@grid("n, dim", core=[(30, 128), *on_cards([(150, 128)])], default=on_cards([(500, 128), (500, 384), (300, 768)]))
def test_repeats_bit_for_bit_and_leaves_its_inputs_alone(device, n, dim, dtype):
    x, mask, weights = random_inputs(n, 1, dim, device, dtype=dtype)
    copies = [tensor.clone() for tensor in (x, mask, *weights.values())]
    first = trimul_outgoing(x, mask, weights)
    for _ in range(5):
        assert torch.equal(trimul_outgoing(x, mask, weights), first)
    assert all(map(torch.equal, copies, (x, mask, *weights.values())))


def test_weights_changed_in_place_take_effect(device):
    x, mask, weights = random_inputs(20, 1, 128, device)
    trimul_outgoing(x, mask, weights)
    for weight in weights.values():
        weight.data.neg_()
    assert_matches_oracle(trimul_outgoing(x, mask, weights), x, mask, weights)


@both_dtypes
def test_neither_autocast_nor_recording_changes_the_result(device, dtype):
    x, mask, weights = random_inputs(20, 1, 128, device, dtype=dtype)
    parameters = {name: torch.nn.Parameter(weight) for name, weight in weights.items()}
    with torch.autocast(device.type, torch.bfloat16):
        out = trimul_outgoing(x, mask, parameters)
    assert out.dtype == dtype
    assert torch.equal(out, trimul_outgoing(x, mask, weights))


@pytest.mark.parametrize("name", ["x", "mask", *weight_shapes(128)])
def test_a_mistake_names_its_argument(device, name):
    x, mask, weights = random_inputs(3, 2, 384, device)
    for mistake, (spoil, error, received) in MISTAKES.items():
        if (name, mistake) not in ALLOWED:
            arguments = {"x": x, "mask": mask, **weights}
            arguments[name] = spoil(arguments[name])
            with pytest.raises(error, match=rf"^(weights\[')?{name}('\])? must.*{received}"):
                trimul_outgoing(arguments.pop("x"), arguments.pop("mask"), arguments)


def test_a_new_size_compiles_nothing(device):
    with capture_kernel_sources() as first:
        trimul_outgoing(*random_inputs(16, 1, 128, device))
    with capture_kernel_sources() as second:
        trimul_outgoing(*random_inputs(45, 3, 128, device))
    assert first
    assert all(a is b for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(("n", "batch"), [(0, 2), (5, 0)])
def test_empty_input_gives_empty_output(device, n, batch):
    assert trimul_outgoing(*random_inputs(n, batch, 128, device)).shape == (batch, n, n, 128)


@on_cuda
def test_replays_from_a_graph(device):
    x, mask, weights = random_inputs(50, 1, 128, device)
    trimul_outgoing(x, mask, weights)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = trimul_outgoing(x, mask, weights)
    x.normal_()
    graph.replay()
    assert_matches_oracle(out, x, mask, weights)


@on_cuda
@both_dtypes
@pytest.mark.level(2)
def test_offsets_beyond_32_bits(device, dtype):
    if torch.cuda.mem_get_info(device)[0] < 36 << 30:
        pytest.skip("needs 36 GiB of free memory on the card")
    x, mask, weights = random_inputs(250, 270, 128, device, dtype=dtype)
    assert x[:-1].numel() > 2**31
    out = trimul_outgoing(x, mask, weights)
    for ends in (slice(1), slice(-1, None)):
        assert_matches_oracle(out[ends], x[ends], mask[ends], weights)
