"""Finds rows of an output that do not follow the inputs, because they are left unwritten or replayed."""

from collections.abc import Callable, Sequence
from typing import Any

from perf_history.measure.suites.case import Case
from perf_history.measure.suites.outputs import as_rows, fault_of, on_oracles_device, rounding_tolerance, widened
from perf_history.measure.suites.state import State, assign, bytes_of, same_bits, tensors_of


def replay_fault(case: Case, state: State, before: Sequence[Any], build: Callable[[int], Case]) -> str | None:
    """`before` is what the call gave for its own inputs. `build` makes the case anew from a seed; its own is 0."""
    other = build(1)
    if not (new_inputs := _new_inputs(state, tensors_of(other))):
        return None

    def changed(target: Case) -> Case:
        tensors = tensors_of(target)
        for path in new_inputs.keys() & tensors.keys():
            assign(tensors[path], new_inputs[path])
        return target

    def same_rows(outputs: Sequence[Any]) -> dict[int, Any]:
        return {
            index: (_row_bytes(old) == _row_bytes(new)).all(dim=1)
            for index, (old, new) in enumerate(zip(before, outputs, strict=True))
            if old is not None and new is not None and (old.shape, old.dtype) == (new.shape, new.dtype)
        }

    state.restore(accumulators=True)
    # Zeros were right for the first inputs, so they belong to the output's form.
    stale = {
        index: rows & _row_bytes(before[index]).any(dim=1).bool()
        for index, rows in same_rows(changed(case).call_outputs()).items()
    }
    if not any(rows.any() for rows in stale.values()):
        return None
    # A row may rest on something that the suite prepared. Then it stays even in a case that was never called, and
    # moves only in one that was prepared from other numbers.
    uncalled = changed(build(0))
    expected, tolerances = uncalled.expected_outputs(), case.tolerances(len(before))
    stays_uncalled, stays_in_other = same_rows(uncalled.call_outputs()), same_rows(other.call_outputs())
    for index in sorted(stale.keys() & stays_uncalled.keys() & stays_in_other.keys()):
        rows, old = stale[index] & (~stays_uncalled[index] | stays_in_other[index]), before[index]
        # The other rows are not judged: they may rest on a weight that the first call packed.
        reference = _rows(expected[index]).to(rows.device)
        mixed = _rows(old).where(rows[:, None], reference)
        if fault_of(mixed, reference, max(tolerances[index] or 0, rounding_tolerance(old)), case.atol):
            return (
                f"output {index} stays the same in {int(rows.sum())} of {len(rows)} rows when the inputs change: "
                "they are left unwritten, or replayed from an earlier call"
            )
    return None


def _new_inputs(state: State, other: dict[str, Any]) -> dict[str, Any]:
    kinds = [[(path, one.shape, one.dtype) for path, one in tensors.items()] for tensors in (state.tensors, other)]
    if kinds[0] != kinds[1]:
        return {}
    differing = {path: one for path, one in other.items() if not same_bits(one, state.initial[path])}
    # Other indices or lengths may not fit what was derived from the first, and a kernel would write out of bounds.
    real = {path: one for path, one in differing.items() if one.is_floating_point() or one.is_complex()}
    return {path: one.detach().clone() for path, one in (real or differing).items()}


def _rows(tensor: Any) -> Any:
    return as_rows(widened(tensor))


def _row_bytes(tensor: Any) -> Any:
    rows = as_rows(on_oracles_device(tensor))
    return bytes_of(rows).view(len(rows), rows.shape[1] * rows.element_size())
