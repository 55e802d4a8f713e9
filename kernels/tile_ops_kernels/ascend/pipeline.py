"""Overlaps copies with compute.

A core's pipes run side by side: one copies in, one computes on vectors, one copies out, and the scalar pipe issues
work to all three. Nothing orders two pipes but a flag that one sets and the other waits for.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import tilelang.ascend.language as T
from tilelang import tvm

from tile_ops_kernels.ascend.chip import PASS_L2
from tile_ops_kernels.sizes import ceil_div, round_up

COPY_IN, VECTOR, COPY_OUT, SCALAR = "MTE2", "V", "MTE3", "S"
# The flags from one pipe to another that a kernel may use.
FLAGS = 6


@dataclass(frozen=True)
class Ring:
    """Buffer slots that one pipe fills and another drains, in turn. Step `i` uses slot `i % slots`.

    A ring takes one flag for each slot. Rings between the same two pipes must take different ones, all below `FLAGS`.
    """

    producer: str
    consumer: str
    slots: int
    first_flag: int = 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Start with every slot free, and end once every slot is free again."""
        for slot in range(self.slots):
            set_flag(self.consumer, self.producer, self.first_flag + slot)
        yield
        for slot in range(self.slots):
            wait_flag(self.consumer, self.producer, self.first_flag + slot)

    @contextmanager
    def filling(self, step: Any) -> Iterator[Any]:
        slot = self.slot(step)
        wait_flag(self.consumer, self.producer, self.first_flag + slot)
        yield slot
        set_flag(self.producer, self.consumer, self.first_flag + slot)

    @contextmanager
    def draining(self, step: Any) -> Iterator[Any]:
        slot = self.slot(step)
        wait_flag(self.producer, self.consumer, self.first_flag + slot)
        yield slot
        set_flag(self.consumer, self.producer, self.first_flag + slot)

    def slot(self, step: Any) -> Any:
        return step % self.slots


@dataclass(frozen=True)
class InPlaceRing:
    """Slots that are copied in, overwritten with results and copied out. With three, every pipe has one to work on."""

    slots: int

    def in_use(self) -> AbstractContextManager[None]:
        return Ring(COPY_IN, COPY_OUT, self.slots).in_use()

    @contextmanager
    def turn_of(self, pipe: str, step: Any) -> Iterator[Any]:
        order, slot = (COPY_IN, VECTOR, COPY_OUT), step % self.slots
        place = order.index(pipe)
        wait_flag(order[place - 1], pipe, slot)
        yield slot
        set_flag(pipe, order[(place + 1) % len(order)], slot)


def read_once(source: Any, destination: Any) -> None:
    """Copy in what no core will read again."""
    T.evaluate(T.copy(source, destination, l2_cache_ctrl=PASS_L2))


def set_flag(source: str, destination: str, flag: Any = 0) -> None:
    T.evaluate(T.ascend_set_flag(f"{source}_{destination}", flag))


def wait_flag(source: str, destination: str, flag: Any = 0) -> None:
    T.evaluate(T.ascend_wait_flag(f"{source}_{destination}", flag))


def held(value: Any) -> Any:
    """Compute a scalar once, here. Otherwise TileLang repeats its formula at each use, even inside vector loops."""
    cell = T.alloc_var(value.dtype)
    T.buffer_store(cell, value, [0])
    return tvm.tirx.script.builder.bind(cell[0])


def held_index(value: Any) -> Any:
    """Hold a number below 65,536 for vector code. Without a known bound, TileLang widens addresses to 64 bits."""
    return value if isinstance(value, int) else T.cast(held(T.cast(value, "uint16")), "int32")


def share(total: Any, parts: Any, part: Any) -> tuple[Any, Any]:
    """Split `total` items into runs whose lengths differ by at most one; return one run's start and int32 length."""
    start = held(T.truncdiv(total * part, parts))
    return start, held(T.cast(T.truncdiv(total * (part + 1), parts) - start, "int32"))


@dataclass(frozen=True)
class Pieces:
    """A row of `total` elements, cut into pieces of `size`. Only the last can be shorter."""

    total: int
    size: int

    @classmethod
    def for_cores(cls, total: int, cores: int, multiple: int, largest: int) -> Self:
        """One piece for each core, as far as the limits allow."""
        return cls(total, min(largest, round_up(ceil_div(total, cores), multiple)))

    @classmethod
    def even(cls, total: int, multiple: int, largest: int) -> Self:
        """The fewest pieces, as equal as the limits allow."""
        return cls.for_cores(total, ceil_div(total, largest), multiple, largest)

    @property
    def count(self) -> int:
        return ceil_div(self.total, self.size)

    def at(self, index: Any) -> tuple[slice, Any]:
        """Return a piece and its length, which is a constant where it can be."""
        start = index * self.size if self.count > 1 else 0
        is_constant = self.count == 1 or self.total % self.size == 0
        width = min(self.size, self.total) if is_constant else T.min(self.size, self.total - start)
        return slice(start, start + width), width
