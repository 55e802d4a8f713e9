"""The stream mix against its fp64 oracle, on every device."""

import re
from functools import partial
from itertools import product

import pytest
import torch

import tile_ops
from asv_bench.engram import HIDDEN_SIZES
from asv_bench.mhc import TOKEN_COUNTS
from asv_bench.reference import mhc as reference
from tests.framework.accuracy import assert_close
from tests.framework.devices import CARD_KINDS
from tests.framework.levels import grid, on_cards
from tests.ops.entry_contract import CHECKS, EntryCase

# Most tests share this size, so that they share its compiled kernels. It fills no whole number of warps.
HIDDEN = 200


def random_inputs(leading, streams=4, hidden=HIDDEN, device="cpu", grad_dtype=torch.bfloat16):
    x = torch.randn(*leading, streams, hidden, dtype=torch.bfloat16, device=device)
    return torch.randn_like(x, dtype=grad_dtype), x, torch.randn(*leading, streams, streams, device=device)


def check_results(results, grad_out, x, mix):
    assert [tensor.dtype for tensor in results] == [torch.bfloat16, torch.bfloat16, torch.float32]
    expected = reference.stream_mix(x, mix), *reference.stream_mix_bwd(grad_out, x, mix)
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual, wanted)


def both_passes(grad_out, x, mix):
    return tile_ops.mhc_stream_mix_fwd(x, mix), *tile_ops.mhc_stream_mix_bwd(grad_out, x, mix)


def check_twice(inputs):
    """A race would show as a result that moves."""
    results = both_passes(*inputs)
    check_results(results, *inputs)
    assert all(map(torch.equal, results, both_passes(*inputs)))


@grid("leading", core=[(9,)], default=[(), (1,), (2, 3), (133,), (0,), (3, 0)])
def test_any_leading_axes(device, leading):
    check_twice(random_inputs(leading, device=device))


@grid(
    "streams, hidden",
    core=on_cards([(3, 4100), (8, 2056)]),
    default=[(1, 1), (4, 0), (7, 67)],
    full=[(2, 6), (5, 2049), (6, 4104), (8, 7168), (4, 20488)],
)
def test_any_stream_count_and_hidden_size(device, streams, hidden):
    check_twice(random_inputs((37,), streams, hidden, device))


@grid("hidden, num_tokens", core=[], full=on_cards(product(HIDDEN_SIZES, TOKEN_COUNTS)))
def test_tracked_shapes(device, hidden, num_tokens):
    check_twice(random_inputs((num_tokens,), 4, hidden, device))


@grid("streams, hidden", core=[(4, HIDDEN)], full=[(4, 7168), (6, 2048), (8, 2048), (3, 67)])
def test_an_fp32_gradient_is_not_rounded_first(device, streams, hidden):
    """Rounding it to bf16 would put `grad_mix` off by 2e-3."""
    check_twice(random_inputs((9,), streams, hidden, device, torch.float32))


def test_a_nan_reaches_only_its_token_and_column(device):
    grad_out, x, mix = random_inputs((3,), device=device)
    x[1, 2, 5] = torch.nan
    output, grad_x, grad_mix = both_passes(grad_out, x, mix)
    assert output.isnan().nonzero().tolist() == [[1, stream, 5] for stream in range(4)]
    assert grad_mix.isnan().nonzero().tolist() == [[1, stream, 2] for stream in range(4)]
    assert not grad_x.isnan().any()


def check_autograd(function, grad_out, x, mix):
    leaves = [tensor.clone().requires_grad_() for tensor in (x, mix)]
    output = function(*leaves)
    check_results((output, *torch.autograd.grad(output, leaves, grad_out)), grad_out, x, mix)


def test_autograd_takes_a_gradient_of_any_layout(device):
    grad_out, x, mix = random_inputs((2, 3), device=device)
    check_autograd(tile_ops.mhc_stream_mix, grad_out, x, mix)
    check_autograd(tile_ops.mhc_stream_mix, grad_out[:1].expand_as(x), x, mix)


def test_only_inputs_that_need_a_gradient_make_a_graph(device):
    _, x, mix = random_inputs((3,), device=device)
    plain = tile_ops.mhc_stream_mix(x, mix)
    tracked = tile_ops.mhc_stream_mix(x, mix.requires_grad_())
    assert (plain.requires_grad, tracked.requires_grad) == (False, True)
    assert torch.equal(plain, tracked)


ENTRY = EntryCase(
    call=tile_ops.mhc_stream_mix,
    inputs=lambda leading, device: dict(zip(("x", "mix"), random_inputs(leading, device=device)[1:], strict=True)),
    batched=("x", "mix"),
    strided=("x",),
)


@pytest.mark.parametrize("check", CHECKS)
def test_a_model_can_call_it(device, check):
    check(ENTRY, device)


@pytest.mark.level(2)
@pytest.mark.devices(*CARD_KINDS)
def test_offsets_beyond_32_bits(device):
    hidden, tail = 7168, slice(-70, None)
    if torch.get_device_module(device).mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free device memory")
    inputs = random_inputs((2**32 // (4 * hidden) + 100,), 4, hidden, device)
    check_results([result[tail] for result in both_passes(*inputs)], *(tensor[tail] for tensor in inputs))


@pytest.mark.parametrize(
    ("name", "spoil", "error", "message"),
    [
        ("x", lambda x: x.tolist(), TypeError, "x must be a torch.Tensor, got list"),
        ("x", lambda x: x.float(), TypeError, "x must have dtype torch.bfloat16, got torch.float32"),
        ("x", lambda x: x.flatten(), ValueError, r"x must have shape \(\.\.\., streams, hidden\).*got \(2400,\)"),
        ("x", lambda x: x.repeat(1, 3, 1), ValueError, r"1 to 8 streams, got \(3, 12, 200\)"),
        ("x", lambda x: x.repeat(1, 1, 2)[..., ::2], ValueError, "x must be contiguous"),
        ("mix", lambda mix: None, TypeError, "mix must be a torch.Tensor, got NoneType"),
        ("mix", lambda mix: mix.bfloat16(), TypeError, "mix must have dtype torch.float32, got torch.bfloat16"),
        ("mix", lambda mix: mix[0], ValueError, r"mix must have shape \(3, 4, 4\), got \(4, 4\)"),
        ("mix", lambda mix: mix.mT, ValueError, "mix must be contiguous"),
        ("mix", lambda mix: mix.to("meta"), ValueError, "mix must be on cpu like the first argument, got meta"),
        ("mix", lambda mix: torch.ones(49)[1:].view(3, 4, 4), ValueError, "mix must be aligned to 16 bytes"),
    ],
)
@pytest.mark.parametrize("entry", ["forward", "backward", "inference", "autograd"])
def test_a_bad_argument_is_named(entry, name, spoil, error, message):
    grad_out, x, mix = random_inputs((3,))
    arguments = {"x": x.requires_grad_(entry == "autograd"), "mix": mix}
    arguments[name] = spoil(arguments[name])
    strict = {"forward": tile_ops.mhc_stream_mix_fwd, "backward": partial(tile_ops.mhc_stream_mix_bwd, grad_out)}
    if entry not in strict and re.search("contiguous|aligned", message):
        assert_close(tile_ops.mhc_stream_mix(**arguments), reference.stream_mix(**arguments))
        return
    with pytest.raises(error, match=message):
        strict.get(entry, tile_ops.mhc_stream_mix)(**arguments)


def test_a_bad_gradient_is_named():
    grad_out, x, mix = random_inputs((3,))
    with pytest.raises(TypeError, match=r"grad_out must have dtype torch.bfloat16 or torch.float32, got torch.float16"):
        tile_ops.mhc_stream_mix_bwd(grad_out.half(), x, mix)
    with pytest.raises(ValueError, match=r"grad_out must have shape \(3, 4, 200\), got \(2, 4, 200\)"):
        tile_ops.mhc_stream_mix_bwd(grad_out[:2], x, mix)
