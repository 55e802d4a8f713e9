"""Checks that the calls which are timed give the right result, and not only the first one.

The oracle runs once. It runs again only to confirm a suspicion, so that no case is called wrong on a guess.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from perf_history.measure.suites.case import Case, WrongResultError
from perf_history.measure.suites.forms import Outputs, is_named, name_of
from perf_history.measure.suites.outputs import is_real, tolerance_of, widened, without_mask
from perf_history.measure.suites.replay import replay_fault
from perf_history.measure.suites.state import State, assign, bytes_of, digest_of, name_in_suite, same_bits, tensors_of
from perf_history.model.checks import CheckFacts, OutputSample

_SAMPLED_ELEMENTS = 256


class OutputCheck:
    """Made before the timing, when it checks the first call. `finish` comes after the timing."""

    def __init__(self, case: Case, right_digest: str | None = None) -> None:
        """With `right_digest` the oracle does not run, and the check holds only if the facts show that digest."""
        versions = _versions_in(case)
        self._case, self._expected = case, {} if right_digest else case.expected_outputs()
        has_oracle_written = any(tensor._version != version for tensor, version in versions)
        self._state = state = State(case)
        outputs = case.call_outputs()
        errors = case.hold(outputs, self._expected) if self._expected else {}
        self._digest = digest_of(outputs)
        tensors = [output for output in outputs.values() if output is not None]
        self._blocks = [(output.nbytes, output.device) for output in tensors]
        samples = []
        for place, (output, reference, given) in case.paired(outputs, self._expected or outputs).items():
            if output is not None:
                mine, right = (one.tolist() for one in without_mask(*map(_finite, map(_sample, (output, reference)))))
                limits = tolerance_of(output, reference, given), case.atol
                name = name_of(place) if is_named(place) else None
                samples.append(OutputSample(mine, right, output.numel(), *limits, errors.get(place, 0), name))
        written = set(map(_memory_of, tensors))
        changed = [path for path in state.tensors if state.has_changed(path)]
        overwritten = self._overwritten(changed)
        others = [path for path in state.tensors if path not in overwritten]
        buffers = [path for path in others if _memory_of(state.tensors[path]) in written]
        self._may_hold_the_answer = has_oracle_written or bool(buffers)
        self.facts = CheckFacts(
            overwritten=[name_in_suite(path) for path in overwritten],
            inputs=self._input_samples({*buffers, *changed} - {*overwritten}, [one.expected for one in samples]),
            outputs=samples,
            digest=self._digest,
            peers=case.peer_packages(),
        )

    def finish(self, build: Callable[[int], Case], *, has_all_memory: bool = True) -> None:
        """`build` makes the case anew from a seed. Its own is 0, and any other makes inputs that are valid too."""
        if (before := self._later_outputs()) is None:
            return
        if self._may_hold_the_answer:
            self._check_new_buffers(build)
        try:
            fault = replay_fault(self._case, self._state, before, build)
        except Exception as error:
            if not has_all_memory and "out of memory" in str(error).lower():
                raise
            # A fault on a card outlasts its call. It must show here, and not in the next case.
            for tensor in self._state.tensors.values():
                bytes_of(tensor[(slice(1),) * tensor.dim()]).cpu()
            # The suite never promised that its call takes other inputs: a kept graph, for one, refuses them.
            return
        if fault:
            raise WrongResultError(fault)

    def _input_samples(self, scratch: set[str], answers: Sequence[Sequence[complex]]) -> list[bytes]:
        """The call's tensors stand in where the oracle holds none, or only an answer that `case` has computed."""
        for paths in self._state.inputs, self._state.tensors:
            samples = {path: _sample(self._state.initial[path]) for path in paths if path not in scratch}
            found = [
                one for path, one in samples.items() if path.startswith("call.") or _finite(one).tolist() not in answers
            ]
            if found:
                return [bytes_of(one).numpy().tobytes() for one in found]
        return []

    def _overwritten(self, changed: Sequence[str]) -> list[str]:
        """The oracle may hold a copy of an input, or a whole layer. Unlike a workspace, an input is needed."""
        state = self._state
        read = [path for path in changed if path in state.direct_inputs]
        zeros = [path for path in changed if path not in read and state.is_blank(path)]
        fillers = {path: _filler_of(state.tensors[path]) for path in changed if path not in read + zeros}
        # These are tried with what the call has left in them.
        if (held := [path for path in zeros if path in state.inputs]) and self._fails_with({}, read):
            read += held
        if fillers and self._fails_with(fillers, read):
            read += [path for path in fillers if len(fillers) == 1 or self._fails_with({path: fillers[path]}, read)]
        if fillers:
            state.restore(blanks=read)
        return read

    def _fails_with(self, fillers: Mapping[str, Any], read: Sequence[str]) -> bool:
        self._state.restore(blanks=read)
        for path, filler in fillers.items():
            assign(tensor := self._state.tensors[path], filler.expand(tensor.shape))
        try:
            self._hold(self._case.call_outputs())
        except Exception:
            return True
        return False

    def _later_outputs(self) -> Outputs | None:
        """None if the call is right, but has a state that cannot be restored."""
        try:
            return self._two_more_calls()
        except WrongResultError as error:
            self._confirm_or_excuse(error)
        return self._later_outputs() if self._state.admit_inputs() else None

    def _two_more_calls(self) -> Outputs:
        """A kernel that takes turns between two buffers may be wrong with only one of them."""
        self._state.restore()
        self._spoil_freed_memory()
        first = {
            place: None if one is None else one.detach().clone() for place, one in self._case.call_outputs().items()
        }
        self._hold(first)
        self._state.restore()
        if not _are_same(second := self._case.call_outputs(), first):
            self._hold(second)
        return first

    def _hold(self, outputs: Outputs) -> None:
        if digest_of(outputs) != self._digest:
            self._case.hold(outputs, self._expected)

    def _spoil_freed_memory(self) -> None:
        """An allocator hands out the same blocks again, so what the call leaves unwritten is then NaN."""
        import torch

        # Twice, since the call may take the first for a temporary of the same size.
        spoilt = [torch.empty(size, dtype=torch.uint8, device=device) for size, device in self._blocks * 2]
        while spoilt:
            spoilt.pop().fill_(0xFF)

    def _check_new_buffers(self, build: Callable[[int], Case]) -> None:
        """The suite's buffer may have held the right answer, from the case before or from an oracle that wrote it."""

        def anew() -> Case:
            self._state.restore()
            self._spoil_freed_memory()
            return build(0)

        try:
            self._hold(anew().call_outputs())
        except WrongResultError:
            # Its inputs are other ones if the suite has a generator without a seed.
            state = State(case := anew())
            expected = case.expected_outputs()
            state.clear()
            case.hold(case.call_outputs(), expected)

    def _confirm_or_excuse(self, error: WrongResultError) -> None:
        """An operator may work in place on a tensor that was not restored. Then the oracle's value has moved too."""
        fault = self._fault_in_this_state(error)
        if fault and self._state.accumulators:
            # After all the timed calls, a right operator's state may have overflowed.
            self._state.clear()
            self._case.call()
            fault = self._fault_in_this_state(error)
        if fault:
            raise WrongResultError(f"the first call was right, but after the timed ones {fault}") from None

    def _fault_in_this_state(self, suspicion: WrongResultError) -> str | None:
        self._state.restore()
        try:
            if _are_same(expected := self._case.expected_outputs(), self._expected):
                return str(suspicion)
            self._spoil_freed_memory()
            self._case.hold(self._case.call_outputs(), expected)
        except WrongResultError as error:
            return str(error)
        return None


def _are_same(first: Outputs, second: Outputs) -> bool:
    return list(first) == list(second) and all(
        one is other if one is None or other is None else same_bits(one, other)
        for one, other in zip(first.values(), second.values(), strict=True)
    )


def _memory_of(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def _versions_in(case: Case) -> list[tuple[Any, int]]:
    return [(tensor, tensor._version) for tensor in tensors_of(case).values() if not tensor.is_inference()]


def _filler_of(tensor: Any) -> Any:
    """Integers may be indices or flags, so they get a value that they already hold."""
    value = bytes_of(tensor)[: tensor.element_size()].clone()
    return (value.zero_() if is_real(tensor) else value).view(tensor.dtype)[0]


def _sample(tensor: Any) -> Any:
    stride = tensor.numel() // _SAMPLED_ELEMENTS | 1
    # A stride that shares a factor with the width would keep to some of the columns.
    while tensor.numel() and math.gcd(stride, tensor.shape[-1] if tensor.dim() else 1) > 1:
        stride += 2
    return tensor.detach().flatten()[::stride].cpu()


def _finite(sample: Any) -> Any:
    return widened(sample).nan_to_num(0, 0, 0) if is_real(sample) else sample
