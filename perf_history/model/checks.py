"""What checking a case's output has seen, by which a gate tells whether a change has weakened that check."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

# A sample's error is not quite the whole tensor's.
_SAMPLING_MARGIN = 2


@dataclass(frozen=True)
class OutputSample:
    """The same few elements of an output and of the oracle's value for it."""

    output: Sequence[complex]
    expected: Sequence[complex]
    tolerance: float
    atol: float

    def admits(self, other: "OutputSample") -> bool:
        """Whether this oracle and these limits would pass the other's output."""
        if (self.expected, self.tolerance, self.atol) == (other.expected, other.tolerance, other.atol):
            return True
        if len(self.expected) != len(other.output):
            return False
        allowed = self.tolerance * _norm(self.expected) + self.atol * math.sqrt(len(self.expected))
        return self._error_of(other.output) <= _SAMPLING_MARGIN * max(allowed, self._error_of(self.output))

    def _error_of(self, output: Sequence[complex]) -> float:
        return _norm([got - wanted for got, wanted in zip(output, self.expected, strict=True)])


@dataclass(frozen=True)
class CheckFacts:
    overwritten: Sequence[str]  # the names of the inputs that the call changes
    inputs: Sequence[Sequence[complex]]  # a few bytes of each
    outputs: Sequence[OutputSample]
    digest: str = ""  # of all the outputs' bits
    peers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # those declared, each with its packages

    def weakening_in(self, head: "CheckFacts") -> str | None:
        """The oracle and the tolerance may lie in the project's code, where each side has its own."""
        if overwritten := set(head.overwritten) - set(self.overwritten):
            return f"the call now overwrites its input {min(overwritten)}"
        # Each of the base's outputs must still be there, in its order. The head may add others.
        theirs = iter(head.outputs)
        is_admitted = all(any(map(ours.admits, theirs)) for ours in self.outputs)
        if self.inputs and self.inputs == head.inputs and not is_admitted:
            return "its output passes the change's oracle and tolerance, but not the base's"
        return None


def _norm(values: Sequence[complex]) -> float:
    return math.hypot(*map(abs, values))
