"""Checks that the calls which are timed give the right result, and not only the first one.

The oracle runs once. It runs again only to confirm a suspicion, so that no case is called wrong on a guess.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from perf_history.measure.suites.case import Case, WrongResultError
from perf_history.measure.suites.forms import Outputs
from perf_history.measure.suites.outputs import is_real, tolerance_of, widened
from perf_history.measure.suites.replay import replay_fault
from perf_history.measure.suites.state import State, assign, bytes_of, digest_of, name_in_suite, same_bits
from perf_history.model.checks import CheckFacts, OutputSample

_SAMPLED_ELEMENTS = 256


class OutputCheck:
    """Made before the timing, when it checks the first call. `finish` comes after the timing."""

    def __init__(self, case: Case, right_digest: str | None = None) -> None:
        """With `right_digest` the oracle does not run, and the check holds only if the facts show that digest."""
        self._case, self._expected = case, {} if right_digest else case.expected_outputs()
        self._state = state = State(case)
        outputs = case.call_outputs()
        if self._expected:
            case.hold(outputs, self._expected)
        self._digest = digest_of(outputs)
        tensors = [output for output in outputs.values() if output is not None]
        self._blocks = [(output.nbytes, output.device) for output in tensors]
        buffers = {_memory_of(tensor) for path, tensor in state.tensors.items() if path not in state.inputs}
        self._fills_a_buffer = not buffers.isdisjoint(map(_memory_of, tensors))
        samples = [
            OutputSample(_sample(output), _sample(reference), tolerance_of(output, reference, given), case.atol or 0)
            for output, reference, given in case.paired(outputs, self._expected or outputs).values()
            if output is not None
        ]
        self.facts = CheckFacts(
            overwritten=[name_in_suite(path) for path in self._overwritten()],
            inputs=[_sample(bytes_of(state.initial[path])) for path in state.inputs],
            outputs=samples,
            digest=self._digest,
            peers=case.peer_packages(),
        )

    def finish(self, build: Callable[[int], Case], *, has_all_memory: bool = True) -> None:
        """`build` makes the case anew from a seed. Its own is 0, and any other makes inputs that are valid too."""
        try:
            before = self._two_more_calls()
        except WrongResultError as error:
            self._confirm_or_excuse(error)
            return
        if self._fills_a_buffer:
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

    def _overwritten(self) -> list[str]:
        """The oracle may hold only a copy of an input. Unlike a buffer or a workspace, it bears on the result."""
        state = self._state
        changed = [path for path in state.tensors if state.has_changed(path)]
        if not (unknown := [path for path in changed if path not in state.inputs and not state.is_blank(path)]):
            return [path for path in changed if path in state.inputs]
        read = [path for path in unknown if self._needs([path])] if self._needs(unknown) else []
        state.restore(accumulators=True)
        return [path for path in changed if path in state.inputs or path in read]

    def _needs(self, paths: Sequence[str]) -> bool:
        """Whether the call goes wrong without the content of these tensors."""
        import torch

        self._state.restore(accumulators=True)
        for tensor in (self._state.tensors[path] for path in paths):
            # Integers may be indices or flags, so they get a value that they already hold.
            value = bytes_of(tensor)[: tensor.element_size()].clone()
            content = torch.zeros_like(value) if is_real(tensor) else value
            assign(tensor, content.view(tensor.dtype)[0].expand(tensor.shape))
        try:
            self._hold(self._case.call_outputs())
        except Exception:
            return True
        return False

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
        """The allocator may have given the suite's buffer with the right answer in it, from the case before."""

        def anew() -> Case:
            self._state.restore()
            self._spoil_freed_memory()
            return build(0)

        try:
            self._hold(anew().call_outputs())
        except WrongResultError:
            # Its inputs are other ones if the suite has a generator without a seed.
            anew().check()

    def _confirm_or_excuse(self, error: WrongResultError) -> None:
        """An operator may work in place on a tensor that was not found. Then the oracle's value has moved too."""
        try:
            self._state.restore()
            if _are_same(expected := self._case.expected_outputs(), self._expected):
                raise error
            self._spoil_freed_memory()
            self._case.hold(self._case.call_outputs(), expected)
        except WrongResultError as confirmed:
            raise WrongResultError(f"the first call was right, but after the timed ones {confirmed}") from None


def _are_same(first: Outputs, second: Outputs) -> bool:
    return list(first) == list(second) and all(
        one is other if one is None or other is None else same_bits(one, other)
        for one, other in zip(first.values(), second.values(), strict=True)
    )


def _memory_of(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def _sample(tensor: Any) -> list[complex]:
    tensor = tensor.detach()
    stride = tensor.numel() // _SAMPLED_ELEMENTS | 1
    # A stride that shares a factor with the width would keep to some of the columns.
    while tensor.numel() and math.gcd(stride, tensor.shape[-1] if tensor.dim() else 1) > 1:
        stride += 2
    picked = tensor.flatten()[::stride]
    sample: list[complex] = (widened(picked).nan_to_num(0, 0, 0) if is_real(picked) else picked.cpu()).tolist()
    return sample
