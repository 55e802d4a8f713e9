"""Holds one output to its oracle's value."""

import math
from typing import Any, NamedTuple

# Relative L2 error, by the output's type.
_TOLERANCES = {"torch.bfloat16": 4e-3, "torch.float16": 4e-3, "torch.complex32": 4e-3}
_FULL_PRECISION_TOLERANCE = 1e-4
# The norm of a large output hides one row. A row that is off by this share of its size, and by ten times the
# tolerance, was not computed at all: no rounding comes near it.
_GROSS_ROW_ERROR, _ROW_TOLERANCES = 0.5, 10
# Masks often hold a number for minus infinity. The smallest in use is -10000, which bf16 rounds to -9984.
_WEAKEST_MASK = -9e3
# Squares of numbers beyond this, or below its inverse, come near the ends of fp64. The factor brings them back.
_HUGE, _RESCALING = 1e100, 2.0**600


class Comparison(NamedTuple):
    fault: str | None = None
    error: float = 0  # the least tolerance that would pass, or with `atol` the least `atol`


def on_oracles_device(tensor: Any) -> Any:
    """An Ascend card would give fp32 for fp64, with a mere warning."""
    return (tensor.cpu() if tensor.device.type == "npu" else tensor).detach()


def widened(tensor: Any) -> Any:
    """In fp64 or complex128."""
    tensor = on_oracles_device(tensor)
    return tensor.cdouble().resolve_conj() if tensor.is_complex() else tensor.double()


def kept(reference: Any) -> Any:
    """A copy that no call can overwrite. Integers and 8-bit floats keep their type, since they are exact."""
    if is_real(reference) and reference.element_size() > 1:
        return widened(reference).clone()
    return on_oracles_device(reference).clone()


def is_real(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def tolerance_of(output: Any, reference: Any, given: float | None) -> float:
    import torch

    if given is not None:
        return given
    if _needs_rounding(output, reference):
        return torch.finfo(output.dtype).eps / 8
    return _TOLERANCES.get(str(output.dtype), _FULL_PRECISION_TOLERANCE) if is_real(output) else 0.0


def as_rows(tensor: Any) -> Any:
    return tensor.reshape(-1, tensor.shape[-1] if tensor.dim() > 1 and tensor.numel() else 1)


def compare(output: Any, reference: Any, given: float | None, atol: float | None, rows: Any = None) -> Comparison:
    """`reference` is as `kept` gives it. `rows` marks those that are judged, if not all are."""
    if (output is None) != (reference is None):
        return Comparison(f"is None {'from the call' if output is None else 'in the oracle'} only")
    if output is not None and output.shape != reference.shape:
        return Comparison(f"has shape {tuple(output.shape)}, expected {tuple(reference.shape)}")
    if output is None or not output.numel():
        return Comparison()
    output, tolerance = output.detach().to(reference.device), tolerance_of(output, reference, given)

    def judged(mine: Any, right: Any) -> Any:
        if rows is None:
            return mine
        return as_rows(mine).where(rows.to(right.device)[:, None], as_rows(right)).reshape(right.shape)

    if not (is_real(output) or is_real(reference) or tolerance or (atol or 0) >= 1):
        # fp64 would drop the low bits of a 64-bit integer.
        right = reference.long()
        return Comparison(_element_fault(judged(output.long(), right) != right, output, reference, "that differ"))
    if given is None and _needs_rounding(output, reference):
        reference = _rounded(reference, output, always=atol is None)
    # Where a tie may fall either way, one index or flag is off by any amount.
    judges_rows = is_real(output) or as_rows(output).shape[1] > 1
    reference = widened(reference)
    output, bounds = judged(widened(output), reference), _bounds(reference)
    if not all(map(math.isfinite, bounds)):
        if reference.isnan().all():
            return Comparison("cannot be checked, because the oracle gives nothing but NaN")
        agrees = ~reference.isfinite() & ((output == reference) | (output.isnan() & reference.isnan()))
        output, reference = output.masked_fill(agrees, 0), reference.masked_fill(agrees, 0)
        bounds = _bounds(reference)
    if atol is not None:
        excess = (output - reference).abs().sub_(reference.abs().mul_(tolerance))
        # Written so that NaN fails. An infinity that only the oracle has gives one.
        if (error := float(excess.max())) <= atol:
            return Comparison(error=error)
        how = f"beyond rtol {tolerance:g} and atol {atol:g}"
        return Comparison(_element_fault(~(excess <= atol), output, reference, how))
    whole = _by_norm(output, reference, bounds, tolerance, judges_rows)
    if whole.fault or (mask := _mask_of(reference, bounds)) is None:
        return whole
    output, reference = output.masked_fill(mask, 0), reference.masked_fill(mask, 0)
    return _by_norm(output, reference, _bounds(reference), tolerance, judges_rows)


def without_mask(output: Any, reference: Any) -> tuple[Any, Any]:
    """Both with zeros where the reference, which is finite, holds a mask."""
    if is_real(reference) and reference.numel() and (mask := _mask_of(reference, _bounds(reference))) is not None:
        return output.masked_fill(mask, 0), reference.masked_fill(mask, 0)
    return output, reference


def _needs_rounding(output: Any, reference: Any) -> bool:
    """Rounding to 8 bits moves a value by up to 12%. The oracle is rounded too, and only near-ties may differ."""
    return bool(is_real(output) and output.element_size() == 1 and reference.element_size() > 1)


def _rounded(reference: Any, output: Any, *, always: bool) -> Any:
    """To the output's type. If not `always`, only where that brings it nearer to the output."""
    import torch

    limits, exact = torch.finfo(output.dtype), widened(reference)
    rounded = widened(exact.where(~exact.isfinite(), exact.clamp(limits.min, limits.max)).to(output.dtype))
    if always:
        return rounded
    return exact.where((widened(output) - exact).abs() < (widened(output) - rounded).abs(), rounded)


def _bounds(tensor: Any) -> list[float]:
    """The lowest and the highest number, which are NaN if any is."""
    import torch

    bounds: list[float] = torch.stack(
        (torch.view_as_real(tensor) if tensor.is_complex() else tensor).aminmax()
    ).tolist()
    return bounds


def _mask_of(reference: Any, bounds: list[float]) -> Any:
    """Negative numbers far below all others, beside which the norm would not see those."""
    lowest, highest = bounds
    if reference.is_complex() or not (lowest < _WEAKEST_MASK and highest < -lowest / 100):
        return None
    mask = reference < lowest / 4
    return mask if (mask | (reference > lowest / 100)).all() else None


def _by_norm(output: Any, reference: Any, bounds: list[float], tolerance: float, judges_rows: bool) -> Comparison:
    if not 1 / _HUGE < (peak := max(map(abs, bounds))) < _HUGE:
        factor = _RESCALING if peak < 1 else 1 / _RESCALING
        output, reference = output * factor, reference * factor
    errors, sizes = as_rows(output - reference).norm(dim=1), as_rows(reference).norm(dim=1)
    error, size = float(errors.norm()), float(sizes.norm())
    # Written so that NaN fails.
    if not error <= tolerance * size < math.inf:
        limit = f"{tolerance:.2e}".replace(".00e", "e")
        return Comparison(f"is off by {error / size if size else math.inf:.2e} of its norm; the limit is {limit}")
    if not (judges_rows and error):
        return Comparison(error=error and error / size)
    usual = size / len(sizes) ** 0.5
    # A row that is small by chance is measured against the usual row.
    shares = errors / sizes.clamp(min=usual)
    # A row of zeros is off by exactly its size.
    gross = (errors / usual).where(errors == sizes, shares.masked_fill_(shares <= _GROSS_ROW_ERROR, 0))
    if (worst := float(gross.max())) <= _ROW_TOLERANCES * tolerance:
        return Comparison(error=max(error / size, worst / _ROW_TOLERANCES))
    wrong = gross > _ROW_TOLERANCES * tolerance
    first = int(wrong.byte().argmax())
    return Comparison(
        f"has {int(wrong.sum())} of {len(wrong)} rows that are wrong altogether; the first is row {first}"
    )


def _element_fault(wrong: Any, output: Any, reference: Any, how: str) -> str | None:
    if not wrong.any():
        return None
    first = int(wrong.flatten().byte().argmax())
    got, wanted = (tensor.flatten()[first].item() for tensor in (output, reference))
    values = f"{got:.6g}, expected {wanted:.6g}" if is_real(output) else f"{got}, expected {wanted}"
    return f"has {int(wrong.sum())} of {wrong.numel()} elements {how}; the first, number {first}, is {values}"
