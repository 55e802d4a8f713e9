"""Each kind and form of output is held to its oracle."""

import functools
import math

import pytest
import torch

from perf_history import Case
from perf_history.measure.suites.case import WrongResultError
from tests.support.checking import ABOVE, Pair, checked, masked, on_each_device

pytestmark = on_each_device

RANDOM = torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
MASKED = RANDOM.masked_fill(torch.ones(32, 32).triu(1).bool(), -math.inf)
WITH_NAN = RANDOM.log()
SPECTRUM = torch.fft.fft(RANDOM)
KEYS = torch.arange(32) + 2**62


@pytest.mark.parametrize(
    ("output", "expected", "limits", "is_right"),
    [
        (MASKED, MASKED, {}, True),
        (MASKED, MASKED, {"atol": 1e-3}, True),
        (MASKED.abs(), MASKED.abs().where(MASKED.isfinite(), -math.inf), {}, False),
        (MASKED * 1.01, MASKED, {}, False),
        (RANDOM, MASKED, {}, False),
        (WITH_NAN, WITH_NAN, {}, True),
        (WITH_NAN, WITH_NAN.nan_to_num(), {}, False),
        (RANDOM * math.nan, RANDOM * math.nan, {}, False),
        (SPECTRUM, torch.fft.fft(RANDOM.double()), {}, True),
        (SPECTRUM.conj(), SPECTRUM, {}, False),
        (SPECTRUM.conj(), SPECTRUM, {"atol": 1e-3}, False),
        (SPECTRUM.real, SPECTRUM, {}, False),
        (KEYS, KEYS, {}, True),
        (KEYS ^ 1, KEYS, {}, False),
        (KEYS ^ 1, KEYS, {"atol": 1e-3}, False),
        (KEYS ^ 1, KEYS, {"atol": 1}, True),
        (RANDOM.flatten() > 0.01, RANDOM.flatten() > 0, {"tolerance": 0.2}, True),
        (-torch.zeros(4), torch.zeros(4), {}, True),
        (torch.full((4,), 1e-200, dtype=torch.float64), torch.zeros(4), {}, False),
        (torch.tensor([4.5]).to(torch.float8_e4m3fn), torch.tensor([4.24]), {"atol": 0.3}, True),
        (RANDOM > 0, RANDOM > 0, {}, True),
        (RANDOM > 0, RANDOM > 0.01, {}, False),
        *((RANDOM.to(kind), RANDOM, {}, True) for kind in (torch.float8_e4m3fn, torch.float8_e5m2)),
        *(((RANDOM * 1.05).to(kind), RANDOM, {}, False) for kind in (torch.float8_e4m3fn, torch.float8_e5m2)),
        (RANDOM.to(torch.float8_e4m3fn), RANDOM.to(torch.float8_e4m3fn), {}, True),
    ],
)
def test_each_kind_of_output_is_judged(output, expected, limits, is_right, device):
    output, expected = output.to(device), expected.to(device)
    try:
        checked(lambda _: Case(call=lambda: output, expected=lambda: expected, **limits), device)
    except WrongResultError:
        assert not is_right
    else:
        assert is_right


# What the call makes of its result, and what the oracle makes of its own if that differs.
FORMS = {
    "nested": (lambda y: (y, (y + 1, [y.t(), None, y[:0]])), None),
    "dict": (lambda y: {"a": y, "b": y[0]}, lambda y: {"b": y[0], "a": y}),
    "dataclass": (lambda y: Pair(y, y[0]), lambda y: (y, y[0])),
    "array": (lambda y: y.cpu().numpy()[::-1], lambda y: y.flip(0)),
    "number": (lambda y: y.abs().sum().item(), None),
    "large integer": (lambda y: 2**63 + int((y > 1).sum()), None),
    "lists": (lambda y: y[:2].tolist(), None),
    "ragged": (lambda y: torch.nested.nested_tensor([y[:3], y[3:]], layout=torch.jagged), None),
    "uint64": (lambda y: y.abs().long().to(torch.uint64), None),
    "fp4": (lambda y: y.abs().byte().view(torch.float4_e2m1fn_x2), None),
    "saturated fp8": (
        lambda y: (y.flatten() * 400).clamp(-448, 448).to(torch.float8_e4m3fn),
        lambda y: y.flatten() * 400,
    ),
    "tiny": (lambda y: y.double() * 1e-200, None),
    "huge": (lambda y: y.double() * 1e300, None),
    "mask of -1e4": (lambda y: masked(-1e4)(y).bfloat16(), masked(-1e4)),
    "added mask": (lambda y: y[:32] - 1e9 * ABOVE.to(y.device), None),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_result_is_judged(name, device):
    form, oracles_form = FORMS[name]

    def build(factor, x):
        return Case(call=lambda: form(x * factor), expected=lambda: (oracles_form or form)(x.double() * 2))

    checked(functools.partial(build, 2), device)
    with pytest.raises(WrongResultError):
        checked(functools.partial(build, 3), device)


@pytest.mark.parametrize(
    ("result", "limits", "error", "words"),
    [
        ({"a": 1, "b": (2, 4)}, {}, WrongResultError, "output b.1 has 1 of 1 elements that differ"),
        ({"a": 1, "c": (2, 3)}, {}, WrongResultError, "an output c.0, and the oracle none of that name"),
        ({"a": "done"}, {}, TypeError, "output a is a str, which cannot be compared"),
        (torch.ones(1, device="meta"), {}, TypeError, "output 0 is a meta tensor"),
        ((1, 2, 3), {"tolerance": [0, 0]}, ValueError, "has 2 values for 3 outputs"),
    ],
)
def test_a_fault_in_a_result_is_named(result, limits, error, words, device):
    with pytest.raises(error, match=words):
        checked(lambda _: Case(call=lambda: result, expected=lambda: {"a": 1, "b": (2, 3)}, **limits), device)
