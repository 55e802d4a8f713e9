"""The C target has no bf16, so such tensors are declared as 16-bit integers and converted here."""

from typing import Any

import tilelang.cpu.language as T

BF16_BITS = "uint16"
QUIET_NAN = 0x7FC0


def widen(bits: Any) -> Any:
    return T.reinterpret(T.cast(bits, "uint32") << 16, "float32")


def narrow(value: Any) -> Any:
    """Round to the nearest, ties to even. A NaN is replaced: rounding could carry it over into zero."""
    bits = T.reinterpret(value, "uint32")
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return T.cast(T.Select((bits & 0x7FFFFFFF) > 0x7F800000, T.uint32(QUIET_NAN), rounded), BF16_BITS)
