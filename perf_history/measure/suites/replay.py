"""Finds rows of an output that do not follow the inputs, because they are left unwritten or replayed."""

from collections.abc import Callable
from typing import Any

from perf_history.measure.suites.case import Case
from perf_history.measure.suites.forms import Outputs, name_of
from perf_history.measure.suites.outputs import as_rows, compare, is_real, on_oracles_device, widened
from perf_history.measure.suites.state import State, assign, bytes_of, same_bits, tensors_of


def replay_fault(case: Case, state: State, before: Outputs, build: Callable[[int], Case]) -> str | None:
    """`before` is what the call gave for its own inputs. `build` makes the case anew from a seed; its own is 0."""
    other = build(1)
    if new_inputs := _new_inputs(state, tensors_of(other)):
        return _stale_fault(case, state, before, build, new_inputs, other)
    try:
        return _stale_fault(case, state, before, build, _shrunk_inputs(state), None)
    finally:
        # Tensors that no seed moves may be shared with later cases.
        state.clear()


def _stale_fault(
    case: Case,
    state: State,
    before: Outputs,
    build: Callable[[int], Case],
    new_inputs: dict[str, Any],
    other: Case | None,
) -> str | None:
    # A kept result may lie in a buffer that began as zeros.
    new_inputs = {path: one for path, one in new_inputs.items() if path not in state.accumulators}
    if not new_inputs:
        return None
    # A cache may watch the versions. That is fair for a weight, but not for all inputs at once.
    unseen = all(path in new_inputs or state.is_blank(path) for path in state.tensors)

    def changed(target: Case, inputs: dict[str, Any] = new_inputs) -> Case:
        for path, tensor in tensors_of(target).items():
            if path in new_inputs and path in inputs and inputs[path].shape == tensor.shape:
                assign(tensor, inputs[path], unseen=unseen)
        return target

    state.restore()
    # Zeros were right for the first inputs, so they belong to the output's form.
    stale = {
        place: rows & _nonzero_rows(before[place])
        for place, rows in _same_rows(before, changed(case).call_outputs()).items()
    }
    narrow = [place for place, rows in stale.items() if len(rows) == before[place].numel() and rows.any()]
    if other and narrow:
        # One number in a thousand keeps its 16 bits by chance. Third inputs tell that faster than the oracle.
        third = _new_inputs(state, tensors_of(build(2)))
        state.restore()
        again = _same_rows(before, changed(case, third).call_outputs())
        stale |= {place: stale[place] & again.get(place, False) for place in narrow}
    if not any(rows.any() for rows in stale.values()):
        return None
    # A row may rest on something that the suite prepared. Then it stays even in a case that was never called, and
    # moves only in one that was prepared from other numbers.
    uncalled = changed(build(0))
    pairs = case.paired(before, uncalled.expected_outputs())
    fresh = uncalled.call_outputs()
    stays_uncalled = _same_rows(before, fresh)
    if state.accumulators:
        # A scatter into zeros leaves its earlier rows to the caller. Once they are cleared, it follows the inputs.
        state.clear()
        for place, rows in _same_rows(fresh, changed(case).call_outputs()).items():
            if place in stale and place in stays_uncalled:
                stale[place] &= stays_uncalled[place] | ~rows
    stays_in_other = _same_rows(before, other.call_outputs()) if other else {}
    for place, rows in stale.items():
        # The other rows are not judged: they may rest on a weight that the first call packed.
        if place in stays_uncalled:
            rows = rows & (~stays_uncalled[place] | stays_in_other.get(place, False))
        if rows.any() and compare(*pairs[place], case.atol, rows).fault:
            return (
                f"output {name_of(place)} stays the same in {int(rows.sum())} of {len(rows)} rows when the inputs "
                "change: they are left unwritten, or replayed from an earlier call"
            )
    return None


def _same_rows(first: Outputs, second: Outputs) -> Outputs:
    """For each output that has kept its shape and type."""
    pairs = ((place, old, second.get(place)) for place, old in first.items())
    return {
        place: (_row_bytes(old) == _row_bytes(new)).all(dim=1)
        for place, old, new in pairs
        if old is not None and new is not None and (old.shape, old.dtype) == (new.shape, new.dtype)
    }


def _new_inputs(state: State, other: dict[str, Any]) -> dict[str, Any]:
    kinds = [[(path, one.shape, one.dtype) for path, one in tensors.items()] for tensors in (state.initial, other)]
    if kinds[0] != kinds[1]:
        return {}
    differing = {path: one for path, one in other.items() if not same_bits(one, state.initial[path])}
    # Memory that was never written differs too.
    if state.inputs and differing.keys().isdisjoint(state.inputs):
        return {}
    # Other indices or lengths may not fit what was derived from the first, and a kernel would write out of bounds.
    real = {path: one for path, one in differing.items() if is_real(one)}
    return {path: one.detach().clone() for path, one in (real or differing).items()}


def _shrunk_inputs(state: State) -> dict[str, Any]:
    """For a suite with a seed of its own. Signs, order and copies hold, but ratios do not: a norm would undo those."""
    # Memory that torch did not allocate may be a file's, or read-only.
    own = [path for path, tensor in state.tensors.items() if tensor.untyped_storage().resizable()]
    real = {path: one for path in own if is_real(one := state.initial[path])}
    return {
        path: ((wide := widened(one)) * (0.5 + 0.25 / (1 + wide.abs()))).to(one.dtype) for path, one in real.items()
    }


def _nonzero_rows(tensor: Any) -> Any:
    """The bytes of minus zero are not zero, but a card compares only the usual types as numbers."""
    is_usual = tensor.is_floating_point() and tensor.element_size() > 1
    return (as_rows(on_oracles_device(tensor)) if is_usual else _row_bytes(tensor)).any(dim=1).bool()


def _row_bytes(tensor: Any) -> Any:
    rows = as_rows(on_oracles_device(tensor))
    return bytes_of(rows).view(len(rows), rows.shape[1] * rows.element_size())
