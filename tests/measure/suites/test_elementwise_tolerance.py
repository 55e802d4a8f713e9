"""With `atol`, a case is checked element by element."""

import math

import pytest
import torch

from perf_history import Case
from perf_history.measure.suites.case import WrongResultError


def check(output, expected, **limits):
    return Case(call=lambda: torch.tensor(output), expected=lambda: torch.tensor(expected), **limits).check()


def test_each_element_has_the_absolute_and_the_relative_allowance():
    assert check([0.019, 102.01, -102.01], [0.0, 100.0, -100.0], tolerance=2e-2, atol=2e-2) is None


@pytest.mark.parametrize(
    ("output", "expected"), [(0.021, 0.0), (102.03, 100.0), (math.nan, 1.0), (1.0, math.nan), (1.0, math.inf)]
)
def test_one_wrong_element_fails_and_is_named(output, expected):
    with pytest.raises(WrongResultError, match=f"1 of 3 elements .* number 1, is {output:g}, expected {expected:g}"):
        check([1000.0, output, 1000.0], [1000.0, expected, 1000.0], tolerance=2e-2, atol=2e-2)


def test_an_atol_of_zero_catches_what_the_norm_hides():
    assert check([1000.0, 2.0], [1000.0, 1.0], tolerance=2e-2) is None
    with pytest.raises(WrongResultError):
        check([1000.0, 2.0], [1000.0, 1.0], tolerance=2e-2, atol=0.0)
