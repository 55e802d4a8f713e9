"""Every argument of every Engram function refuses what its kernel could not handle, by name."""

import inspect

import pytest
import torch

import tile_ops
from tests.ops.engram_cases import CLAMP, EPS, HIDDEN, random_inputs

STRICT_FUNCTIONS = ("engram_fused_weight", "engram_gate_fwd", "engram_gate_bwd", "engram_grad_w_reduce")
FUNCTIONS = (*STRICT_FUNCTIONS, "engram_gate")
SCALARS = {"eps": EPS, "clamp_value": CLAMP, "save_for_backward": True}


def parameters(function):
    return list(inspect.signature(getattr(tile_ops, function)).parameters)


def valid_arguments(function, hidden=HIDDEN, device="cpu"):
    inputs = random_inputs(3, hidden, device)
    values = {
        **SCALARS,
        **inputs._asdict(),
        "hidden_states": inputs.x,
        "grad_w_partial": torch.ones(2, 4, hidden, device=device),
        **{name: torch.ones(3, 4, device=device) for name in ("dot", "gate_score", "rstd_x", "rstd_k")},
        **dict.fromkeys(("weight_fused", "out", "grad_weight_hidden", "grad_weight_embed"), inputs.weight),
    }
    return {name: values[name] for name in parameters(function)}


def call(function, **changes):
    return getattr(tile_ops, function)(**{**valid_arguments(function), **changes})


TENSOR_PARAMETERS = [(function, name) for function in FUNCTIONS for name in parameters(function) if name not in SCALARS]
MISTAKES = {
    "list": (lambda tensor: [1.0], TypeError, "got list"),
    "dtype": (lambda tensor: tensor.half(), TypeError, "got torch.float16"),
    "sparse": (lambda tensor: tensor.to_sparse(), TypeError, "got layout torch.sparse_coo"),
    "rank": (lambda tensor: tensor.flatten(), ValueError, r"shape.*got.*\(\d+,\)"),
    "width": (lambda tensor: tensor[..., 1:].contiguous(), ValueError, r"got.*\(\d+, "),
    "strided": (lambda tensor: tensor.mT.contiguous().mT, ValueError, "contiguous, got strides"),
    "misaligned": (lambda tensor: tensor.new_zeros(tensor.numel() + 1)[1:].view_as(tensor), ValueError, "aligned"),
}


@pytest.mark.parametrize(
    ("function", "name", "mistake"),
    [
        (function, name, mistake)
        for function, name in TENSOR_PARAMETERS
        for mistake in MISTAKES
        if function in STRICT_FUNCTIONS or mistake not in ("strided", "misaligned")
    ],
)
def test_a_bad_tensor_is_named(function, name, mistake):
    spoil, error, message = MISTAKES[mistake]
    with pytest.raises(error, match=rf"\b{name}\b.*{message}"):
        call(function, **{name: spoil(valid_arguments(function)[name])})


@pytest.mark.parametrize(
    ("function", "name"), [pair for pair in TENSOR_PARAMETERS if pair[1] != parameters(pair[0])[0]]
)
def test_a_tensor_on_another_device_is_named(function, name):
    with pytest.raises(ValueError, match=rf"^{name} must be on cpu.*got meta"):
        call(function, **{name: valid_arguments(function)[name].to("meta")})


@pytest.mark.parametrize("function", STRICT_FUNCTIONS)
def test_a_device_without_kernels_is_told_which_have_them(function):
    with pytest.raises(NotImplementedError, match=r"no kernel for meta.*cpu, cuda"):
        call(function, **valid_arguments(function, device="meta"))


@pytest.mark.parametrize("hidden", [0, 96])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_hidden_size_must_be_a_multiple_of_64(function, hidden):
    with pytest.raises(ValueError, match=rf"multiple of 64, got .*{hidden}\)"):
        call(function, **valid_arguments(function, hidden))


def test_the_hidden_size_has_a_limit():
    with pytest.raises(ValueError, match="at most 131072, got"):
        call("engram_gate_bwd", **valid_arguments("engram_gate_bwd", 2**17 + 64))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("eps", -1e-9, ValueError),
        ("eps", float("nan"), ValueError),
        ("eps", float("inf"), ValueError),
        ("eps", "1e-6", TypeError),
        ("clamp_value", 0, ValueError),
        ("clamp_value", float("nan"), ValueError),
        ("clamp_value", True, TypeError),
        ("clamp_value", torch.tensor(1.0), TypeError),
        ("save_for_backward", "no", TypeError),
    ],
)
def test_a_bad_scalar_is_named(name, value, error):
    for function in FUNCTIONS:
        if name in parameters(function):
            with pytest.raises(error, match=rf"^{name} must be .*, got "):
                call(function, **{name: value})


@pytest.mark.parametrize(
    ("function", "written", "other"),
    [
        ("engram_fused_weight", "out", "weight_hidden"),
        ("engram_fused_weight", "out", "weight_embed"),
        ("engram_grad_w_reduce", "grad_weight_hidden", "grad_weight_embed"),
        *[
            ("engram_grad_w_reduce", written, other)
            for written in ("grad_weight_hidden", "grad_weight_embed")
            for other in ("grad_w_partial", "weight_hidden", "weight_embed")
        ],
    ],
)
def test_a_written_tensor_may_touch_another_but_not_overlap_it(function, written, other):
    arguments = valid_arguments(function)
    memory = torch.zeros(arguments[written].nbytes + arguments[other].nbytes, dtype=torch.uint8)

    def placed(name, start):
        return memory[start : start + arguments[name].nbytes].view(arguments[name].dtype).view_as(arguments[name])

    for first, second in ((written, other), (other, written)):
        end = arguments[first].nbytes
        call(function, **{first: placed(first, 0), second: placed(second, end)})
        with pytest.raises(ValueError, match=f"^{written} is written.*{other}"):
            call(function, **{first: placed(first, 0), second: placed(second, end - 16)})
