"""Arithmetic on registers of 64 fp32 lanes, for plain Python functions that emit code inside `vector_code()`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import gcd
from typing import Any, Self

import tilelang.ascend.language as T
from tilelang import tvm
from tilelang.ascend.language import simd

from tile_ops_kernels.ascend.chip import LANES

# An instruction takes several cycles and two can start in each, so a loop needs independent sums to keep busy.
UNROLL = 4
# The chip's own division is within 1 ulp. TileLang's default adds twenty instructions to round it exactly.
HARDWARE_PRECISION = "ftz_true"
# While this bit of the control register is set, as it is when a kernel starts, a cast's own `sat` flag does not count.
GLOBAL_SATURATION = 1 << 60


@contextmanager
def on_cores(count: Any) -> Iterator[Any]:
    """A kernel whose casts keep NaN and infinity. Yields the core's number."""
    with T.Kernel(count) as core:
        control = T.call_extern("int64", "asc_get_ctrl")
        T.evaluate(T.call_extern("handle", "asc_set_ctrl", control & T.int64(~GLOBAL_SATURATION)))
        yield core


@contextmanager
def vector_code() -> Iterator[None]:
    """A function for the vector pipe, which runs such functions in order."""
    with T.SimdVF():
        # TileLang sets each all-lanes mask where it is first needed, which would be inside a loop.
        for dtype in ("float32", "bfloat16"):
            simd.vdup(0.0, dtype)
        yield


class Vector:
    """A register. Each operation is emitted once, where it is written."""

    def __init__(self, expression: Any) -> None:
        self.register = _bind(expression)

    def __add__(self, other: Any) -> "Vector":
        return self._combine(simd.vadd, simd.vadds, other)

    def __mul__(self, other: Any) -> "Vector":
        return self._combine(simd.vmul, simd.vmuls, other)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(simd.vsub(self.register, other.register))

    def __truediv__(self, other: "Vector") -> "Vector":
        return Vector(simd.vdiv(self.register, other.register, precision=HARDWARE_PRECISION))

    def __neg__(self) -> "Vector":
        return Vector(simd.vneg(self.register))

    def __abs__(self) -> "Vector":
        return Vector(simd.vabs(self.register))

    def sqrt(self) -> "Vector":
        return Vector(simd.vsqrt(self.register))

    def exp(self) -> "Vector":
        return Vector(simd.vexp(self.register))

    def sum(self) -> "Vector":
        """The sum of all lanes, in the first."""
        return Vector(simd.vcadd(self.register))

    def spread(self) -> "Vector":
        """The first lane, in all."""
        return Vector(simd.vdupv(self.register))

    def where(self, comparison: str, bound: Any, then: "Vector", otherwise: "Vector") -> "Vector":
        """Choose lane by lane, on a comparison (`lt`, `eq`) with a scalar. A NaN fails it."""
        chosen = _bind(simd.vcmps(self.register, _scalar(bound), op=comparison))
        return Vector(simd.vsel(then.register, otherwise.register, chosen))

    def plus_product(self, left: "Vector", right: "Vector") -> "Vector":
        """Rounded once."""
        return Accumulator(self).add_product(left, right).value()

    def _combine(self, with_vector: Any, with_scalar: Any, other: Any) -> "Vector":
        if isinstance(other, Vector):
            return Vector(with_vector(self.register, other.register))
        return Vector(with_scalar(self.register, _scalar(other)))


class Accumulator:
    """A register that keeps its value from one turn of a loop to the next."""

    def __init__(self, start: Vector | None = None) -> None:
        self._cell = simd.alloc_local((1,), "float32")
        self.set(full(0.0) if start is None else start)

    def set(self, value: Vector) -> None:
        T.buffer_store(self._cell, value.register, [0])

    def add_product(self, left: Vector, right: Vector) -> Self:
        T.evaluate(simd.vmula(self._cell[0], left.register, right.register))
        return self

    def value(self) -> Vector:
        return Vector(self._cell[0])


def full(value: Any) -> Vector:
    return Vector(simd.vdup(_scalar(value), "float32"))


def lane_numbers() -> Vector:
    return Vector(simd.vci(T.float32(0.0), "float32"))


def load(first: Any) -> Vector:
    """Read 64 values of any float type, from a 32-byte boundary."""
    if first.dtype == "float32":
        return Vector(simd.vld(first))
    return Vector(simd.vcvt(_bind(simd.vld(first, dist="UNPK_B16")), "float32"))


def load_one(element: Any) -> Vector:
    """Read one value of any float type into all lanes."""
    if element.dtype == "float32":
        return Vector(simd.vld(element, dist="BRC_B32"))
    return Vector(simd.vcvt(_bind(simd.vld(element, dist="BRC_B16")), "float32"))


def store(first: Any, value: Vector) -> None:
    """Write 64 values of any float type, to a 32-byte boundary."""
    if first.dtype == "float32":
        T.evaluate(simd.vsts(first, value.register))
    else:
        # Saturation would turn a NaN into zero. See also `on_cores`.
        narrow = _bind(simd.vcvt(value.register, first.dtype, sat=False))
        T.evaluate(simd.vsts(first, narrow, dist="PK_B32"))


def store_one(element: Any, value: Vector) -> None:
    """Write the first lane as fp32."""
    T.evaluate(simd.vsts(element, value.register, dist="ONEPT_B32"))


def await_memory() -> None:
    """Within one `vector_code()`, loads and stores overtake each other unless this stands between them."""
    T.evaluate(simd.mem_bar("VV_ALL"))


def loop(count: Any) -> Iterator[Any]:
    """Emit the caller's `for` as a loop. Only one that counts in 16 bits becomes a hardware loop."""
    with T.serial(T.uint16(0), T.cast(count, "uint16")) as index:
        yield T.cast(index, "int32")


def columns(width: Any) -> Iterator[Any]:
    """Loop over the first column of each register in a row. The last register may reach past `width`."""
    for index in loop(T.ceildiv(width, LANES)):
        yield index * LANES


def total(values: Sequence[Vector]) -> Vector:
    """Add in pairs, so that the additions overlap."""
    half = len(values) // 2
    return total(values[:half]) + total(values[half:]) if half else values[0]


def weighted_sum(weights: Sequence[Vector], values: Sequence[Vector]) -> Vector:
    running = Accumulator(weights[0] * values[0])
    for weight, value in zip(weights[1:], values[1:], strict=True):
        running.add_product(weight, value)
    return running.value()


def sum_products(width: int, count: int, pairs_at: Callable[[Any], Sequence[tuple[Vector, Vector]]]) -> list[Vector]:
    """Sum `count` products along a row, lane by lane. `pairs_at(column)` gives the two factors of each."""
    ways = gcd(width // LANES, UNROLL)
    sums = [[Accumulator() for _ in range(count)] for _ in range(ways)]
    for index in loop(width // (ways * LANES)):
        for way, accumulators in enumerate(sums):
            for accumulator, pair in zip(accumulators, pairs_at((index * ways + way) * LANES), strict=True):
                accumulator.add_product(*pair)
    return [total([accumulator.value() for accumulator in same]) for same in zip(*sums, strict=True)]


def _bind(expression: Any) -> Any:
    return tvm.tirx.script.builder.bind(expression)


def _scalar(value: Any) -> Any:
    return T.float32(value) if isinstance(value, float) else value
