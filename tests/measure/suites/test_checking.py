"""The output check covers the calls that are timed."""

import functools
import math

import pytest
import torch

from perf_history import Case
from perf_history.measure.suites.case import WrongResultError
from perf_history.measure.suites.checking import OutputCheck

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


def checked(build, device):
    """As a first round does it."""

    def seeded(seed):
        torch.manual_seed(seed)
        with torch.device(device):
            return build(torch.randn(64, 32))

    case = seeded(0)
    check = OutputCheck(case)
    for _ in range(20):
        case.call()
    check.finish(lambda: seeded(1))
    return check.facts


def hidden_accumulator(x):
    work = torch.zeros(32)
    return Case(call=lambda: work.add_(x.sum(0)).clone(), expected=lambda: x.double().sum(0))


def wrong_from_the_tenth_call(x):
    calls = iter(range(100))
    return Case(call=lambda: x * (2 if next(calls) < 10 else 3), expected=lambda: x.double() * 2)


def replayed(x):
    return Case(call=functools.partial(functools.cache(torch.exp), x), expected=lambda: x.double().exp())


def one_output_replayed(x):
    kept = functools.cache(lambda x: x.square().mean(1))
    return Case(call=lambda: (x * 2, kept(x).clone()), expected=lambda: (x.double() * 2, x.double().square().mean(1)))


def stale_row(x):
    """Its buffer holds the right answer from last time."""
    x = torch.randn(100_000, 4).bfloat16()

    @functools.cache
    def buffer():
        return x * 2

    return Case(call=lambda: (buffer()[1:].copy_(x[1:] * 2), buffer())[1], expected=lambda: x.double() * 2)


def zero_row_lost_in_the_norm(x):
    x = torch.ones(100_000, 4).bfloat16()
    return Case(call=lambda: x * (torch.arange(len(x), device=x.device) != 7)[:, None], expected=lambda: x)


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (hidden_accumulator, "first call was right"),
        (wrong_from_the_tenth_call, "first call was right"),
        (replayed, "output 0 stays the same in 64 of 64 rows"),
        (one_output_replayed, "output 1 stays the same"),
        (stale_row, "stays the same in 1 of 100000 rows"),
        (zero_row_lost_in_the_norm, "1 of 100000 rows that are wrong altogether; the first is row 7"),
    ],
)
def test_a_call_that_only_seems_right_is_wrong(build, fault, device):
    with pytest.raises(WrongResultError, match=fault):
        checked(build, device)


def in_place(x):
    return Case(call=lambda: x.mul_(1e9), expected=lambda: x.double() * 1e9)


def in_place_with_a_copy_for_the_oracle(x):
    before = x.clone()
    return Case(call=lambda: x.mul_(2), expected=lambda: before.double() * 2)


def accumulating_as_the_oracle_says(x):
    total = torch.zeros(32)
    return Case(call=lambda: total.add_(x.sum(0)), expected=lambda: total.double() + x.double().sum(0))


UNSEEN = {}


def in_place_on_a_global(x):
    UNSEEN["x"] = x
    return Case(call=lambda: UNSEEN["x"].add_(1), expected=lambda: UNSEEN["x"].double() + 1)


def into_part_of_a_buffer(x):
    out = torch.zeros(100, 32)
    pad = functools.partial(torch.nn.functional.pad, pad=(0, 0, 0, 36))
    return Case(call=lambda: out[:64].copy_(x), outputs=lambda _: out, expected=lambda: pad(x.double()))


def with_a_weight_packed_once_and_masked_rows(x):
    weight, mask, pack = torch.randn(32, 8), torch.arange(64)[:, None] % 2, functools.cache(torch.clone)
    return Case(call=lambda: x @ pack(weight) * mask, expected=lambda: x.double() @ weight.double() * mask)


def on_a_copy_that_is_no_tensor(x):
    rows = x.cpu().numpy().copy()
    return Case(call=lambda: torch.from_numpy(rows * 2), expected=lambda: x.double() * 2)


def backward_of_a_kept_graph(x):
    y = x.requires_grad_().square().sum()
    return Case(call=lambda: torch.autograd.grad(y, x, retain_graph=True), expected=lambda: 2 * x.double())


def of_expanded_and_integer_inputs(x):
    bias, rows = torch.randn(32).expand(5, 32), torch.randint(64, (5,))
    return Case(
        call=lambda: (x[rows] + bias, x.argmax(1), x > 0), expected=lambda: (x[rows] + bias, x.argmax(1), x > 0)
    )


@pytest.mark.parametrize(
    ("build", "overwritten"),
    [
        (in_place, ["x"]),
        (in_place_with_a_copy_for_the_oracle, []),
        (accumulating_as_the_oracle_says, ["total"]),
        (in_place_on_a_global, []),
        (into_part_of_a_buffer, []),
        (with_a_weight_packed_once_and_masked_rows, []),
        (on_a_copy_that_is_no_tensor, []),
        (backward_of_a_kept_graph, []),
        (of_expanded_and_integer_inputs, []),
    ],
)
def test_a_right_call_stays_right_and_the_inputs_that_it_overwrites_are_named(build, overwritten, device):
    assert checked(build, device).overwritten == overwritten


def test_the_oracle_of_a_right_call_runs_once(device):
    runs = []
    checked(lambda x: Case(call=lambda: x.mul_(2), expected=lambda: runs.append(1) or x * 2), device)
    assert len(runs) == 1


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
