"""Checks that the calls which are timed give the right result, and not only the first one.

The oracle runs once. It runs again only to confirm a suspicion, so that no case is called wrong on a guess.
"""

from collections.abc import Callable, Sequence
from typing import Any

from perf_history.measure.suites.case import Case, WrongResultError
from perf_history.measure.suites.outputs import as_rows, default_tolerance, fault_of, widened
from perf_history.measure.suites.tensors import assign, same_bits, tensors_in
from perf_history.model.checks import CheckFacts, OutputSample

_SAMPLED_ELEMENTS = 256
# Above the rounding of any type: a small or 8-bit output may stay the same although its exact value has moved.
_STALE_ERROR = 0.04


class OutputCheck:
    """Made before the timing, when it checks the first call. `finish` comes after the timing."""

    def __init__(self, case: Case) -> None:
        self._case, self._tensors = case, _tensors_of(case)
        self._initial = {path: tensor.detach().clone() for path, tensor in self._tensors.items()}
        read = set(map(id, tensors_in(oracle=case.expected).values()))
        self._inputs = [path for path, tensor in self._tensors.items() if id(tensor) in read]
        self._expected = case.expected_outputs()
        intact = [path for path in self._inputs if not self._has_changed(path)]
        outputs = case.call_outputs()
        case.hold(outputs, self._expected)
        self.facts = CheckFacts(
            overwritten=[path.partition(".")[2] for path in intact if self._has_changed(path)],
            inputs=[_sample(self._initial[path]) for path in self._inputs],
            outputs=[
                OutputSample(
                    _sample(output),
                    _sample(reference),
                    default_tolerance(output) if given is None else given,
                    case.atol or 0,
                )
                for output, reference, given in zip(outputs, self._expected, case.tolerances(len(outputs)), strict=True)
                if output is not None
            ],
        )

    def finish(self, other_case: Callable[[], Case]) -> None:
        """`other_case` builds the case again from other random numbers, which makes inputs that are valid too."""
        self._restore()
        try:
            outputs = self._spoiling_freed_memory()
            self._case.hold(outputs, self._expected)
        except WrongResultError as error:
            outputs = self._confirm_or_excuse(error)
        if outputs:
            self._refuse_replay([None if output is None else output.detach().clone() for output in outputs], other_case)

    def _spoiling_freed_memory(self) -> Sequence[Any]:
        """An allocator hands out the block that was freed last, so what the call leaves unwritten is then NaN."""
        import torch

        spoilt = [
            torch.empty(output.nbytes, dtype=torch.uint8, device=output.device)
            for output in self._case.call_outputs()
            if output is not None and output.layout == torch.strided
        ]
        self._restore()
        while spoilt:
            spoilt.pop().fill_(0xFF)
        return self._case.call_outputs()

    def _confirm_or_excuse(self, error: WrongResultError) -> Sequence[Any]:
        """An operator may work in place on a tensor that was not found. Then the oracle's value has moved too."""
        try:
            expected = self._case.expected_outputs()
            if all(
                same_bits(now, before) for now, before in zip(expected, self._expected, strict=True) if now is not None
            ):
                raise error
            self._case.hold(self._case.call_outputs(), expected)
        except WrongResultError as confirmed:
            raise WrongResultError(f"the first call was right, but after the timed ones {confirmed}") from None
        return ()

    def _refuse_replay(self, before: Sequence[Any], other_case: Callable[[], Case]) -> None:
        other = _tensors_of(other_case())
        kinds = [[(path, one.shape, one.dtype) for path, one in tensors.items()] for tensors in (self._tensors, other)]
        differing = [path for path in other if kinds[0] == kinds[1] and not same_bits(other[path], self._initial[path])]
        # Otherwise the call may work on a copy that was not found.
        if not any(path.startswith("call.") for path in set(differing) & set(self._inputs)):
            return

        def change_inputs() -> None:
            self._restore()
            for path in differing:
                assign(self._tensors[path], other[path].detach())

        change_inputs()
        stale = [
            None
            if old is None or new is None or old.shape != new.shape
            else (as_rows(widened(old)) == as_rows(widened(new))).all(dim=1)
            for old, new in zip(before, self._case.call_outputs(), strict=True)
        ]
        if not any(rows is not None and rows.any() for rows in stale):
            return
        change_inputs()
        parts = zip(stale, before, self._case.expected_outputs(), self._case.tolerances(len(stale)), strict=True)
        for index, (rows, old, reference, tolerance) in enumerate(parts):
            if rows is None or old.shape != reference.shape:
                continue
            # Only the rows that did not follow the inputs are judged: the others may rest on something prepared once.
            mixed = as_rows(widened(old)).where(rows[:, None], as_rows(widened(reference)).to(rows.device))
            tolerance = default_tolerance(old) if tolerance is None else tolerance
            if fault_of(mixed, as_rows(widened(reference)), max(tolerance, _STALE_ERROR), self._case.atol):
                raise WrongResultError(
                    f"output {index} stays the same in {int(rows.sum())} of {len(rows)} rows when the inputs change: "
                    "they are left unwritten, or replayed from an earlier call"
                )

    def _has_changed(self, path: str) -> bool:
        return not same_bits(self._tensors[path], self._initial[path])

    def _restore(self) -> None:
        """Not the zeros that the oracle does not read: they are an accumulator, which the call itself must clear."""
        for path, initial in self._initial.items():
            if self._has_changed(path) and (
                path in self._inputs or not same_bits(initial, initial.new_zeros(initial.shape))
            ):
                assign(self._tensors[path], initial)


def _tensors_of(case: Case) -> dict[str, Any]:
    return tensors_in(call=case.call, outputs=case.outputs, oracle=case.expected)


def _sample(tensor: Any) -> list[complex]:
    flat = tensor.detach().flatten()
    # An odd stride does not stay in one column.
    sample: list[complex] = widened(flat[:: len(flat) // _SAMPLED_ELEMENTS | 1]).nan_to_num(0, 0, 0).tolist()
    return sample
