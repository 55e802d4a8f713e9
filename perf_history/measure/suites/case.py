"""What a kernel suite's author declares, and how its output is checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

# Relative L2 error against the oracle, by the output's type.
_TOLERANCES = {"torch.bfloat16": 4e-3, "torch.float16": 4e-3}
_FULL_PRECISION_TOLERANCE = 1e-4


class WrongResultError(Exception):
    """The call's output differs from the oracle's."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """One call to time.

    `expected` is the oracle. It runs before `call`, so it may read tensors that the call overwrites.
    `outputs` turns the call's result into what is compared, outside the timing. Both give a tensor or a sequence.
    `tolerance` is the largest relative L2 error: one for all outputs, or one each, with None for the default.
    With `atol`, it holds element by element instead: each may be off by `atol + tolerance * |expected|`.
    """

    call: Callable[[], Any]
    expected: Callable[[], Any]
    bytes_moved: int | None = None
    flops: int | None = None
    outputs: Callable[[Any], Any] = lambda result: result
    tolerance: float | Sequence[float | None] | None = None
    atol: float | None = None

    def check(self) -> None:
        # Copied, since the oracle may hand back a tensor that the call goes on to overwrite.
        expected = [None if part is None else _in_fp64(part).clone() for part in _as_sequence(self.expected())]
        if all(part is None for part in expected):
            raise WrongResultError("the oracle gives no output to check")
        outputs = _as_sequence(self.outputs(self.call()))
        if len(outputs) != len(expected):
            raise WrongResultError(f"the call gave {len(outputs)} outputs and the oracle {len(expected)}")
        tolerances = self.tolerance if isinstance(self.tolerance, Sequence) else [self.tolerance] * len(outputs)
        for index, (output, reference, tolerance) in enumerate(zip(outputs, expected, tolerances, strict=True)):
            if fault := _fault(output, reference, tolerance, self.atol):
                raise WrongResultError(f"output {index} {fault}")


def _in_fp64(tensor: Any) -> Any:
    # An Ascend card would give fp32 instead, with a mere warning.
    return (tensor.cpu() if tensor.device.type == "npu" else tensor).detach().double()


def _as_sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else [value]


def _fault(output: Any, reference: Any, tolerance: float | None, atol: float | None) -> str | None:
    if output is None or reference is None:
        return None if output is reference else f"is None {'from the call' if output is None else 'in the oracle'} only"
    if output.shape != reference.shape:
        return f"has shape {tuple(output.shape)}, expected {tuple(reference.shape)}"
    if tolerance is None:
        is_real = output.dtype.is_floating_point
        tolerance = _TOLERANCES.get(str(output.dtype), _FULL_PRECISION_TOLERANCE) if is_real else 0.0
    output = output.detach().to(reference.device).double()
    if atol is not None:
        return _element_fault(output, reference, tolerance, atol)
    error = float((output - reference).norm())
    size = float(reference.norm())
    # Written so that NaN fails.
    if error <= tolerance * size < float("inf"):
        return None
    return f"is off by {error / size if size else error:.2e} of its norm; the limit is {tolerance:.0e}"


def _element_fault(output: Any, reference: Any, rtol: float, atol: float) -> str | None:
    # Written so that NaN fails, and so does an infinity in the oracle.
    wrong = ~(((output - reference).abs_() <= reference.abs().mul_(rtol).add_(atol)) & reference.isfinite())
    if not wrong.any():
        return None
    first = int(wrong.flatten().byte().argmax())
    return (
        f"has {int(wrong.sum())} of {wrong.numel()} elements beyond rtol {rtol:g} and atol {atol:g}; the first, "
        f"number {first}, is {float(output.flatten()[first]):.6g}, expected {float(reference.flatten()[first]):.6g}"
    )
