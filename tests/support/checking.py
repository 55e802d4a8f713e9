"""What the tests of the output check share."""

import dataclasses

import pytest
import torch

from perf_history.measure.suites.checking import OutputCheck

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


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
    check.finish(seeded)
    return check.facts


ABOVE = torch.ones(32, 32).triu(1).bool()


def masked(value):
    return lambda y: y[:32].masked_fill(ABOVE.to(y.device), value)


@dataclasses.dataclass(slots=True)
class Pair:
    first: object
    second: object = None
