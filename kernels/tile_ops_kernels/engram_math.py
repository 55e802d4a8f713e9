"""The Engram gate's arithmetic on one row's scalars, as TileLang expressions that the backends share."""

from typing import Any

import tilelang.language as T

STREAMS = 4
HIDDEN_MULTIPLE = 64
# The CPU backward keeps 26 bytes per column on a thread's stack.
MAX_HIDDEN = 2**17


def inverse_rms(sum_of_squares: Any, hidden: int, eps: Any) -> Any:
    return 1.0 / T.sqrt(sum_of_squares * (1.0 / hidden) + eps)


def similarity(dot: Any, rstd_x: Any, rstd_k: Any, hidden: int) -> Any:
    return dot * rstd_x * rstd_k * hidden**-0.5


def gate_of(z: Any, clamp_value: Any) -> Any:
    """`sigmoid(sign(z) * sqrt(max(|z|, clamp_value)))`, by comparisons because `max` would swallow a NaN."""
    root = T.sqrt(T.Select(_magnitude(z) < clamp_value, clamp_value, _magnitude(z)))
    signed_root = T.Select(z == 0.0, 0.0, T.Select(z < 0.0, -root, root))
    return 1.0 / (1.0 + T.exp(-signed_root))


def gate_slope(z: Any, gate: Any, clamp_value: Any) -> Any:
    """The derivative of `gate_of` by `z`.

    It grows as `|z|^-1/2`, so a row whose dot nearly cancels can outweigh thousands of others, and it is just there
    that an fp32 sum has lost its digits. So a forward kernel sums such a dot again in fp64 before it saves it.
    """
    # Zero is tested apart because a tiny clamp rounds to 0 in fp32.
    is_flat = T.Or(_magnitude(z) < clamp_value, z == 0.0)
    return T.Select(is_flat, 0.0, gate * (1.0 - gate) * 0.5 / T.sqrt(_magnitude(z)))


def norm_factor(grad_z: Any, z: Any, rstd: Any, hidden: int) -> Any:
    """How much of a row is taken off its own gradient, because `z` is divided by the row's norm."""
    return grad_z * z * (1.0 / hidden) * rstd * rstd


def _magnitude(z: Any) -> Any:
    # The C target has no `abs`.
    return T.Select(z < 0.0, -z, z)
