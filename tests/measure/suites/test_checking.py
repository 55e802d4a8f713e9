"""The output check covers the calls that are timed."""

import collections
import functools
import itertools
import math
import random
import types

import numpy as np
import pytest
import torch

from perf_history import Case
from perf_history.measure.suites.case import WrongResultError
from tests.support.checking import Pair, checked, on_each_device

pytestmark = on_each_device


BY_SHAPE = {}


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


def replayed_for_its_shape(x):
    return Case(call=lambda: BY_SHAPE.setdefault((x.shape, x.device), x.exp()), expected=lambda: x.double().exp())


def replayed_mean_that_hardly_moves(_):
    x, mean = torch.rand(64, 4096), functools.cache(lambda x: x.mean(1))
    return Case(call=lambda: mean(x), expected=lambda: x.double().mean(1))


def replayed_with_nan_and_a_copy_for_the_oracle(x):
    x[:, 0] = math.nan
    exact = x.double()
    return Case(call=functools.partial(functools.cache(torch.exp), x), expected=lambda: exact.exp())


def replayed_integers(_):
    keys = torch.randint(1000, (64,))
    return Case(call=functools.partial(functools.cache(torch.square), keys), expected=lambda: keys * keys)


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


def small_row_of_zeros(_):
    x = torch.randn(20_000, 8)
    x[-1] = 0.2
    return Case(call=lambda: torch.cat([x[:-1], x[-1:] * 0]).bfloat16(), expected=lambda: x)


def wrong_on_every_other_call(phase, x):
    factors = itertools.chain([2] * phase, itertools.cycle([2, 3]))
    return Case(call=lambda: x * next(factors), expected=lambda: x * 2)


def accumulator_in_a_layer_that_the_oracle_holds(x):
    layer = types.SimpleNamespace(weight=torch.randn(32, 8), work=torch.zeros(64, 8))
    return Case(call=lambda: layer.work.addmm_(x, layer.weight).clone(), expected=lambda: x @ layer.weight)


def accumulator_whose_shape_the_oracle_reads(x):
    out = torch.zeros_like(x)
    return Case(call=lambda: out.add_(x), expected=lambda: torch.zeros_like(out) + x)


def replayed_from_a_buffer_of_zeros(x):
    out = torch.zeros_like(x)
    fill = functools.cache(lambda: torch.exp(x, out=out))
    return Case(call=lambda: fill().clone(), expected=lambda: x.exp())


def replayed_with_a_shape_that_the_values_set(x):
    return Case(call=functools.cache(lambda: (x > 0).nonzero()), expected=lambda: (x > 0).nonzero())


def slot_that_only_the_oracle_writes(x):
    slots, cache = torch.randperm(100)[:64], torch.randn(100, 32)
    return Case(call=lambda: cache.index_copy_(0, slots[1:], x[1:]), expected=lambda: cache.index_copy_(0, slots, x))


def accumulator_that_begins_at_minus_infinity(x):
    total = torch.full_like(x, -math.inf)
    return Case(call=lambda: torch.logaddexp(total, x, out=total), expected=lambda: x)


def beside_a_state_of_zeros(build, x):
    case, state = build(x), torch.zeros(8)
    return Case(call=lambda: (case.call(), state.add_(1)), expected=lambda: (case.expected(), state + 1))


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (hidden_accumulator, "first call was right"),
        (accumulator_that_begins_at_minus_infinity, "first call was right"),
        (functools.partial(beside_a_state_of_zeros, replayed), "output 0 stays the same"),
        (accumulator_in_a_layer_that_the_oracle_holds, "first call was right"),
        (accumulator_whose_shape_the_oracle_reads, "first call was right"),
        (replayed_from_a_buffer_of_zeros, "stays the same in 64 of 64 rows"),
        (replayed_with_a_shape_that_the_values_set, "stays the same"),
        (slot_that_only_the_oracle_writes, "is off by"),
        (wrong_from_the_tenth_call, "first call was right"),
        (replayed, "output 0 stays the same in 64 of 64 rows"),
        (one_output_replayed, "output 1 stays the same"),
        (replayed_for_its_shape, "stays the same in 64 of 64 rows"),
        (replayed_mean_that_hardly_moves, "stays the same in 64 of 64 rows"),
        (replayed_with_nan_and_a_copy_for_the_oracle, "stays the same in 64 of 64 rows"),
        (replayed_integers, "stays the same"),
        (stale_row, "stays the same in 1 of 100000 rows"),
        (zero_row_lost_in_the_norm, "1 of 100000 rows that are wrong altogether; the first is row 7"),
        (small_row_of_zeros, "the first is row 19999"),
        *((functools.partial(wrong_on_every_other_call, phase), "first call was right") for phase in (0, 1)),
    ],
)
def test_a_call_that_only_seems_right_is_wrong(build, fault, device):
    with pytest.raises(WrongResultError, match=fault):
        checked(build, device)


def test_a_buffer_that_came_with_the_right_answer_does_not_hide_an_unwritten_row(device):
    left_over = []

    def build(x):
        out = torch.zeros_like(x) if left_over else x * 2
        left_over.append(out)
        return Case(call=lambda: out[1:].copy_(x[1:] * 2), outputs=lambda _: out, expected=lambda: x * 2)

    with pytest.raises(WrongResultError, match="is off by"):
        checked(build, device)


def kept_by(key, function):
    results = {}
    return lambda given: (
        results[key(given)] if key(given) in results else results.setdefault(key(given), function(given))
    )


@pytest.mark.parametrize(
    ("inputs", "function", "key"),
    [
        (lambda x: x, torch.exp, lambda x: (x.data_ptr(), x._version)),
        (lambda _: torch.ones(8, 8), torch.exp, id),
        (lambda _: torch.arange(64.0).view(8, 8), lambda x: x / x.norm(), id),
        (lambda x: (x, (x > 0).nonzero()), lambda both: both[0].exp(), id),
        (lambda x: x.cpu().numpy().copy(), np.exp, id),
        (Pair, lambda pair: pair.first.exp(), id),
        (lambda x: collections.deque([x]), lambda queue: queue[0].exp(), id),
        (lambda x: (x, torch.empty(0)), lambda both: torch.exp(both[0], out=both[1].resize_(0)).clone(), id),
        (lambda _: torch.randint(100, (64,)) + 2**62, lambda keys: keys ^ 1, id),
    ],
)
def test_a_replay_is_found_for_each_kind_of_input(inputs, function, key, device):
    def build(wrap, x):
        given, call = inputs(x), wrap(function)
        return Case(call=lambda: call(given), expected=lambda: function(given))

    checked(functools.partial(build, lambda same: same), device)
    with pytest.raises(WrongResultError, match="stays the same"):
        checked(functools.partial(build, functools.partial(kept_by, key)), device)


def test_a_tensor_that_cases_share_is_left_as_it_was(device):
    shared = torch.ones(8, device=device)
    checked(lambda _: Case(call=lambda: shared * 2, expected=lambda: shared * 2), device)
    assert shared.tolist() == [1] * 8


def in_place(x):
    return Case(call=lambda: x.mul_(1e9), expected=lambda: x.double() * 1e9)


def in_place_with_a_copy_for_the_oracle(x):
    before = x.clone()
    return Case(call=lambda: x.mul_(2), expected=lambda: before.double() * 2)


def sorting_in_place_for_an_oracle_that_has_run(_):
    keys, out = torch.randperm(64), torch.full((64,), 7)
    right = keys.sort().values
    return Case(call=lambda: out.copy_(keys.copy_(keys.sort().values)), expected=lambda: right)


def with_a_workspace_and_a_buffer(x):
    work, out = torch.ones_like(x), torch.ones_like(x)
    return Case(call=lambda: torch.neg(torch.exp(x, out=work), out=out), expected=lambda: -x.double().exp())


def transposing_in_place(x):
    return Case(call=lambda: x.t_(), expected=lambda: x.t())


def in_place_on_an_array(x):
    rows = x.cpu().numpy().copy()
    return Case(call=lambda: np.multiply(rows, 2, out=rows), expected=lambda: rows * 2)


def with_a_table_packed_for_its_version(x):
    rows, pack = torch.randint(64, (5,)), kept_by(lambda x: x._version, torch.clone)
    return Case(call=lambda: pack(x)[rows], expected=lambda: x[rows])


def refusing_other_inputs(x):
    known = x.sum().item()
    return Case(call=lambda: x * (1 / (x.sum().item() == known)), expected=lambda: x)


BUILDS = itertools.count()


def into_a_buffer_from_a_generator_without_a_seed(x):
    x, out = x + next(BUILDS), torch.empty_like(x)
    return Case(call=lambda: torch.neg(x, out=out), expected=lambda: -x)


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


def backward_that_saved_its_result(x):
    loss = x.requires_grad_().exp().sum()
    return Case(call=lambda: torch.autograd.grad(loss, x, retain_graph=True), expected=lambda: x.double().exp())


def backward_that_saved_a_constant(x):
    weight = torch.randn(64, 32, requires_grad=True)
    loss = (x * weight).sum()
    return Case(call=lambda: torch.autograd.grad(loss, weight, retain_graph=True), expected=lambda: x)


def backward_into_grad(x):
    x.requires_grad_()
    return Case(call=lambda: x.square().sum().backward(), outputs=lambda _: x.grad, expected=lambda: 2 * x.double())


def step_with_momentum(x):
    x.requires_grad_().grad = grad = torch.randn(64, 32)
    step = torch.optim.SGD([x], lr=0.1, momentum=0.9).step
    return Case(call=step, outputs=lambda _: x, expected=lambda: x.double() - 0.1 * grad)


def dropout_with_the_oracles_seed(x):
    def expected():
        with torch.random.fork_rng([x.device] if x.is_cuda else []):
            return torch.dropout(x, 0.5, True)

    return Case(call=lambda: torch.dropout(x, 0.5, True), expected=expected)


def sampling_with_twin_generators(x):
    draws = [
        functools.partial(torch.multinomial, x.softmax(1), 1, generator=torch.Generator(x.device).manual_seed(1))
        for _ in range(2)
    ]
    return Case(call=draws[0], expected=draws[1])


def into_slots_of_a_cache(x):
    slots, cache = torch.randperm(100)[:64], torch.zeros(100, 32)
    return Case(
        call=lambda: cache.index_copy_(0, slots, x), expected=lambda: x.new_zeros(100, 32).index_copy(0, slots, x)
    )


def with_a_sparse_copy_and_a_sparse_output(x):
    sparse = x.sub_(2).relu_().to_sparse()
    return Case(call=lambda: sparse * 2, expected=lambda: x.double().to_sparse() * 2)


def with_a_length_derived_from_its_indices(x):
    rows = torch.randint(1000, (64,))
    size = int(rows.max()) + 1
    return Case(
        call=lambda: x.new_zeros(size, 32).index_add(0, rows, x),
        expected=lambda: x.double().new_zeros(size, 32).index_add(0, rows, x.double()),
    )


def of_one_strided_element_and_packed_values(x):
    last = torch.randint(64, (1, 10))[:, -1]
    packed = torch.randint(255, (32,), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    return Case(call=lambda: x[last] * packed.view(torch.uint8), expected=lambda: x[last] * packed.view(torch.uint8))


def of_expanded_and_integer_inputs(x):
    bias, rows = torch.randn(32).expand(5, 32), torch.randint(64, (5,))
    return Case(
        call=lambda: (x[rows] + bias, x.argmax(1), x > 0), expected=lambda: (x[rows] + bias, x.argmax(1), x > 0)
    )


def of_transposed_packed_values(x):
    packed = torch.randint(255, (32, 64), dtype=torch.uint8).view(torch.float4_e2m1fn_x2).t()
    return Case(call=lambda: x * packed.view(torch.uint8), expected=lambda: x * packed.view(torch.uint8))


def in_a_layer_with_a_state_and_a_workspace(x):
    layer = types.SimpleNamespace(state=torch.zeros_like(x), lengths=torch.full((64, 1), 99), work=torch.ones_like(x))
    return Case(
        call=lambda: layer.state.mul_(1e9).add_(torch.mul(x, layer.lengths.add_(1), out=layer.work)).softmax(1),
        expected=lambda: (layer.state * 1e9 + x * (layer.lengths + 1)).softmax(1),
    )


def with_a_state_that_shows_only_later(x):
    position = torch.zeros(1, dtype=torch.long)
    return Case(call=lambda: x + position.add_(1) // 4, expected=lambda: x + (position + 1) // 4)


def training_a_bias_of_zeros(x):
    bias = torch.zeros(32, requires_grad=True)
    optimiser = torch.optim.SGD([bias], lr=0.1)
    return Case(call=lambda: (y := x + bias, y.sum().backward(), optimiser.step())[0], expected=lambda: x)


def scattering_into_zeros(x):
    x = x.view(-1, 2)
    out = torch.zeros_like(x)
    return Case(call=lambda: out.masked_fill_(x > 0, 1), expected=lambda: x > 0)


def into_a_cache_that_the_oracle_writes_too(x):
    slots, cache = torch.randperm(100)[:64], torch.randn(100, 32)
    return Case(call=lambda: cache.index_copy_(0, slots, x), expected=lambda: cache.index_copy_(0, slots, x))


def backward_into_a_bucket(x):
    bucket = torch.zeros(x.numel())
    x.requires_grad_().grad = bucket.view_as(x)
    return Case(call=lambda: (bucket.zero_(), x.square().sum().backward())[0], expected=lambda: 2 * x.flatten())


def step_that_returns_a_momentum_of_another_type(x):
    x = x.bfloat16().requires_grad_()
    x.grad, optimiser = torch.ones_like(x), torch.optim.SGD([x], lr=0, momentum=0.5)
    momentum = optimiser.state[x]["momentum_buffer"] = torch.randn(64, 32)
    return Case(call=optimiser.step, outputs=lambda _: momentum, expected=lambda: momentum / 2 + 1)


def with_twins_of(generator, x):
    ours, theirs = generator(1), generator(1)
    return Case(call=lambda: x * ours.random(), expected=lambda: x * theirs.random())


@pytest.mark.parametrize(
    ("build", "overwritten"),
    [
        (in_place, ["x"]),
        (in_place_with_a_copy_for_the_oracle, ["x"]),
        (sorting_in_place_for_an_oracle_that_has_run, ["keys"]),
        (with_a_workspace_and_a_buffer, []),
        (refusing_other_inputs, []),
        (transposing_in_place, ["x"]),
        (in_place_on_an_array, ["rows"]),
        (with_a_table_packed_for_its_version, []),
        (into_a_buffer_from_a_generator_without_a_seed, []),
        (accumulating_as_the_oracle_says, ["total"]),
        (in_place_on_a_global, []),
        (into_part_of_a_buffer, []),
        (with_a_weight_packed_once_and_masked_rows, []),
        (on_a_copy_that_is_no_tensor, []),
        (backward_of_a_kept_graph, []),
        (backward_that_saved_its_result, []),
        (backward_that_saved_a_constant, []),
        (backward_into_grad, []),
        (step_with_momentum, ["x"]),
        (dropout_with_the_oracles_seed, []),
        (sampling_with_twin_generators, []),
        (into_slots_of_a_cache, []),
        (with_a_sparse_copy_and_a_sparse_output, []),
        (with_a_length_derived_from_its_indices, []),
        (of_one_strided_element_and_packed_values, []),
        (of_expanded_and_integer_inputs, []),
        (of_transposed_packed_values, []),
        (in_a_layer_with_a_state_and_a_workspace, ["layer.state", "layer.lengths"]),
        (with_a_state_that_shows_only_later, ["position"]),
        (training_a_bias_of_zeros, []),
        (scattering_into_zeros, []),
        (into_a_cache_that_the_oracle_writes_too, []),
        (backward_into_a_bucket, []),
        (step_that_returns_a_momentum_of_another_type, ["momentum"]),
        *(
            (functools.partial(with_twins_of, generator), [])
            for generator in (random.Random, np.random.RandomState, np.random.default_rng)
        ),
    ],
)
def test_a_right_call_stays_right_and_the_inputs_that_it_overwrites_are_named(build, overwritten, device):
    assert checked(build, device).overwritten == overwritten


@pytest.mark.parametrize(
    "function",
    [lambda x: x.mul_(2), lambda x: x.abs() * -0.0, lambda x: x.flatten().bfloat16()],
    ids=["in place", "minus zeros", "numbers that stay by chance"],
)
def test_the_oracle_of_a_right_call_runs_once(function, device):
    runs = []
    checked(lambda x: Case(call=lambda: function(x), expected=lambda: runs.append(1) or function(x.clone())), device)
    assert len(runs) == 1
