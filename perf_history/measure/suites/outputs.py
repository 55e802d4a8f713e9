"""Holds one output to its oracle's value."""

from typing import Any

# Relative L2 error, by the output's type.
_TOLERANCES = {"torch.bfloat16": 4e-3, "torch.float16": 4e-3, "torch.complex32": 4e-3}
_FULL_PRECISION_TOLERANCE = 1e-4
# The norm of a large output hides one row. A row that is off by this share of its size, and by ten times the
# tolerance, was not computed at all: no rounding comes near it.
_GROSS_ROW_ERROR = 0.5


def on_oracles_device(tensor: Any) -> Any:
    """An Ascend card would give fp32 for fp64, with a mere warning."""
    return (tensor.cpu() if tensor.device.type == "npu" else tensor).detach()


def widened(tensor: Any) -> Any:
    """In fp64 or complex128."""
    tensor = on_oracles_device(tensor)
    return tensor.cdouble().resolve_conj() if tensor.is_complex() else tensor.double()


def kept(reference: Any) -> Any:
    """A copy that no call can overwrite. Integers and 8-bit floats keep their type, since they are exact."""
    if _is_real(reference) and reference.element_size() > 1:
        return widened(reference).clone()
    return on_oracles_device(reference).clone()


def default_tolerance(output: Any) -> float:
    return _TOLERANCES.get(str(output.dtype), _FULL_PRECISION_TOLERANCE) if _is_real(output) else 0.0


def rounding_tolerance(output: Any) -> float:
    """Against an oracle's value that is not rounded to the output's type."""
    import torch

    return max(default_tolerance(output), torch.finfo(output.dtype).eps / 2 if _is_real(output) else 0)


def as_rows(tensor: Any) -> Any:
    return tensor.reshape(-1, tensor.shape[-1] if tensor.dim() > 1 and tensor.numel() else 1)


def fault_of(output: Any, reference: Any, tolerance: float | None, atol: float | None) -> str | None:
    """`reference` is as `kept` gives it."""
    import torch

    if output is None or reference is None:
        return None if output is reference else f"is None {'from the call' if output is None else 'in the oracle'} only"
    if output.shape != reference.shape:
        return f"has shape {tuple(output.shape)}, expected {tuple(reference.shape)}"
    output = output.detach().to(reference.device)
    if not (_is_real(output) or _is_real(reference) or tolerance or atol):
        # fp64 would drop the low bits of a 64-bit integer.
        return _element_fault(output.long() != reference.long(), output, reference, "that differ")
    if tolerance is None and _is_real(output) and output.element_size() == 1 and reference.element_size() > 1:
        # Rounding to 8 bits moves a value by up to 12%. The oracle is rounded too, and only near-ties may differ.
        limits = torch.finfo(output.dtype)
        tolerance = limits.eps / 8
        reference = reference.where(~reference.isfinite(), reference.clamp(limits.min, limits.max)).to(output.dtype)
    tolerance = default_tolerance(output) if tolerance is None else tolerance
    output, reference = widened(output), widened(reference)
    if not (is_finite := reference.isfinite()).all():
        if reference.isnan().all():
            return "cannot be checked, because the oracle gives nothing but NaN"
        agrees = ~is_finite & ((output == reference) | (output.isnan() & reference.isnan()))
        output, reference = output.masked_fill(agrees, 0), reference.masked_fill(agrees, 0)
    if atol is None:
        return _norm_fault(output, reference, tolerance)
    # Written so that NaN fails, and so does an infinity that only the oracle has.
    wrong = ~(((output - reference).abs() <= reference.abs().mul_(tolerance).add_(atol)) & reference.isfinite())
    return _element_fault(wrong, output, reference, f"beyond rtol {tolerance:g} and atol {atol:g}")


def _is_real(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _norm_fault(output: Any, reference: Any, tolerance: float) -> str | None:
    errors, sizes = as_rows(output - reference).norm(dim=1), as_rows(reference).norm(dim=1)
    error, size = float(errors.norm()), float(sizes.norm())
    # Written so that NaN fails.
    if not error <= tolerance * size < float("inf"):
        return f"is off by {error / size if size else error:.2e} of its norm; the limit is {tolerance:.0e}"
    # A row that is small by chance is measured against the usual row.
    sizes = sizes.clamp(min=size / max(len(sizes), 1) ** 0.5)
    if (wrong := errors > max(_GROSS_ROW_ERROR, 10 * tolerance) * sizes).any():
        first = int(wrong.byte().argmax())
        return f"has {int(wrong.sum())} of {len(wrong)} rows that are wrong altogether; the first is row {first}"
    return None


def _element_fault(wrong: Any, output: Any, reference: Any, how: str) -> str | None:
    if not wrong.any():
        return None
    first = int(wrong.flatten().byte().argmax())
    got, wanted = (tensor.flatten()[first].item() for tensor in (output, reference))
    values = f"{got:.6g}, expected {wanted:.6g}" if _is_real(output) else f"{got}, expected {wanted}"
    return f"has {int(wrong.sum())} of {wrong.numel()} elements {how}; the first, number {first}, is {values}"
