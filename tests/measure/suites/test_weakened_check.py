"""A gate notices a change that passes only because its own check is weaker than the base's."""

import functools
import math
import types

import pytest
import torch

from perf_history import Case
from tests.support.checking import checked, masked, on_each_device

pytestmark = on_each_device


def test_a_change_that_overwrites_another_input_weakens_the_check(device):
    def adding(first):
        def build(x):
            y = torch.randn(64, 32)
            return Case(call=lambda: x.add_(y) if first else y.add_(x), expected=lambda: x + y)

        return checked(build, device)

    assert adding(True).weakening_in(adding(True)) is None
    assert adding(True).weakening_in(adding(False)) == "the call now overwrites its input y"


def test_a_change_may_add_an_output_but_not_drop_one(device):
    def giving(*factors):
        def build(x):
            return Case(call=lambda: [x * one for one in factors], expected=lambda: [x * one for one in factors])

        return checked(build, device)

    assert giving(2).weakening_in(giving(1, 2)) is None
    assert "not the base's" in giving(2).weakening_in(giving(1, 3))
    assert "not the base's" in giving(1, 2).weakening_in(giving(1))


def test_a_change_may_reorder_keys_but_not_swap_their_values(device):
    def giving(**factors):
        def build(x):
            def scaled():
                return {key: x * one for key, one in factors.items()}

            return Case(call=scaled, expected=scaled)

        return checked(build, device)

    assert giving(a=2, b=3).weakening_in(giving(b=3, a=2)) is None
    assert "not the base's" in giving(a=2, b=3).weakening_in(giving(b=2, a=3))


@pytest.mark.parametrize("workspace", [torch.zeros, torch.ones])
def test_a_new_workspace_is_no_input_and_hides_no_other_oracle(workspace, device):
    def of_layer(factor, **more):
        def build(x):
            layer = types.SimpleNamespace(weight=torch.randn(32), **{key: one(64, 32) for key, one in more.items()})
            return Case(
                call=lambda: torch.mul(x, layer.weight, out=getattr(layer, "work", None)) * factor,
                expected=lambda: x * layer.weight * factor,
            )

        return checked(build, device)

    assert of_layer(2).weakening_in(of_layer(2, work=workspace)) is None
    assert "not the base's" in of_layer(2).weakening_in(of_layer(3, work=workspace))


def test_another_mask_or_one_more_input_is_no_other_oracle(device):
    def adding(*makers, factor=1, **limits):
        def build(x):
            terms = [make(x) for make in makers]
            return Case(call=lambda: sum(terms, x).exp() * factor, expected=lambda: sum(terms, x).exp(), **limits)

        return checked(build, device)

    causal, wider = (lambda x, shift=shift: torch.full_like(x, -math.inf).triu(shift) for shift in (1, 9))
    assert adding(causal).weakening_in(adding(wider)) is None
    assert adding(causal).weakening_in(adding(causal, torch.randn_like)) is None
    assert "not the base's" in adding(causal).weakening_in(adding(causal, torch.zeros_like, factor=1.1, tolerance=0.5))


def computed_beforehand(factor, x):
    right = x * factor
    return Case(call=lambda: x * factor, expected=lambda: right)


def beside_a_mask(factor, x):
    return Case(call=lambda: masked(-1e9)(x * factor), expected=lambda: masked(-1e9)(x * factor))


@pytest.mark.parametrize("build", [computed_beforehand, beside_a_mask])
def test_another_oracle_weakens_the_check(build, device):
    base, rounded, other = (checked(functools.partial(build, factor), device) for factor in (2, 2.000001, 3))
    assert base.weakening_in(rounded) is None
    assert "not the base's" in base.weakening_in(other)


@pytest.mark.parametrize(("strict", "loose"), [({}, {"tolerance": 0.5}), ({"atol": 1e-3}, {"atol": 10})])
def test_a_looser_limit_hides_no_row_that_the_sample_misses(strict, loose, device):
    def with_last_row(factor, limits):
        def build(_):
            x = torch.randn(100_000, 4).half().abs() + 1
            return Case(call=lambda: torch.cat([x[:-1], x[-1:] * factor]), expected=lambda: x, **limits)

        return checked(build, device)

    assert with_last_row(1, strict).weakening_in(with_last_row(1.001, loose)) is None
    assert "not the base's" in with_last_row(1, strict).weakening_in(with_last_row(0, loose))


def test_a_change_may_not_leave_a_row_out_of_the_comparison(device):
    def up_to(end):
        def build(_):
            x = torch.randn(10_000, 4)
            return Case(call=lambda: x * 2, outputs=lambda y: y[:end], expected=lambda: x[:end] * 2)

        return checked(build, device)

    assert "not the base's" in up_to(None).weakening_in(up_to(-1))


def test_outputs_for_inputs_that_were_not_found_are_not_compared(device):
    def scaled(factor):
        return checked(
            lambda _: Case(call=lambda: torch.ones(4) * factor, expected=lambda: torch.ones(4) * factor), device
        )

    assert scaled(1).weakening_in(scaled(2)) is None
