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
    size: int  # of the whole output
    tolerance: float
    atol: float | None
    error: float = 0  # of the whole output: the least tolerance that would pass, or with `atol` the least `atol`
    name: str | None = None  # if it has a key

    def admits(self, other: "OutputSample") -> bool:
        """Whether this oracle and these limits would pass the other's output."""
        if self.size != other.size:
            return False
        if (self.expected, self.tolerance, self.atol) == (other.expected, other.tolerance, other.atol):
            return True
        # The sample would miss a few wrong rows.
        is_judged_alike = self.expected == other.expected and (self.atol is None) == (other.atol is None)
        limit = self.tolerance if self.atol is None else self.atol
        if is_judged_alike and other.tolerance >= self.tolerance and other.error > _SAMPLING_MARGIN * limit:
            return False
        if len(self.expected) != len(other.output):
            return False
        allowed = self.tolerance * _norm(self.expected) + (self.atol or 0) * math.sqrt(len(self.expected))
        return self._error_of(other.output) <= _SAMPLING_MARGIN * max(allowed, self._error_of(self.output))

    def _error_of(self, output: Sequence[complex]) -> float:
        return _norm([got - wanted for got, wanted in zip(output, self.expected, strict=True)])


@dataclass(frozen=True)
class CheckFacts:
    overwritten: Sequence[str]  # the names of the inputs that the call changes
    inputs: Sequence[bytes]  # a few elements of each
    outputs: Sequence[OutputSample]
    digest: str = ""  # of all the outputs' bits
    peers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # those declared, each with its packages

    def weakening_in(self, head: "CheckFacts") -> str | None:
        """The oracle and the tolerance may lie in the project's code, where each side has its own."""
        if overwritten := set(head.overwritten) - set(self.overwritten):
            return f"the call now overwrites its input {min(overwritten)}"
        if self._has_inputs_of(head) and self.digest != head.digest and not self._admits(head.outputs):
            return "its output passes the change's oracle and tolerance, but not the base's"
        return None

    def _has_inputs_of(self, head: "CheckFacts") -> bool:
        """A tensor that the head adds is another input if it moves the oracle's value."""
        ours, theirs = ([one.expected for one in side.outputs] for side in (self, head))
        only_adds = ours == theirs and set(self.inputs) <= set(head.inputs)
        return bool(self.inputs) and (self.inputs == head.inputs or only_adds)

    def _admits(self, outputs: Sequence[OutputSample]) -> bool:
        """Each of the base's outputs must still be there, under its key or else in its order."""
        named, in_order = {one.name: [one] for one in outputs if one.name}, iter(outputs)
        return all(any(map(ours.admits, named.get(ours.name or "", in_order))) for ours in self.outputs)


def _norm(values: Sequence[complex]) -> float:
    return math.hypot(*map(abs, values))
