"""Rows of fp32, bf16 or fp16 that wait in registers as 32-bit words, and become fp32 only where they are used."""

from pathlib import Path
from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.vectors import unpack, unpack_fp16

PRELUDE = Path(__file__).with_suffix(".cuh").read_text()
LINE_BYTES = 128
MINUS_INFINITY = {"float32": 0xFF800000, "bfloat16": 0xFF80FF80, "float16": 0xFC00FC00}


def words_in(elements: int, dtype: str) -> int:
    return elements if dtype == "float32" else elements // 2


def quiet_nan() -> Any:
    return T.reinterpret(T.uint32(0x7FC00000), "float32")


def element(words: Any, row: tuple[Any, ...], index: Any, dtype: str) -> Any:
    """Element `index` of `words[row]`, as fp32."""
    if dtype == "float32":
        return T.reinterpret(words[(*row, index)], "float32")
    word = words[(*row, index // 2)]
    return (unpack if dtype == "bfloat16" else unpack_fp16)(word, index % 2)


def load_row(words: Any, row: tuple[Any, ...], source: Any, offset: Any, exists: Any, filler: int = 0) -> Any:
    """Fill `words[row]` from `offset` elements past the global `source`, or with `filler` if there is no such row."""
    addresses = T.address_of(words[(*row, 0)]), T.address_of(source)
    return T.call_extern("handle", f"load_words_if<{words.shape[-1]}>", *addresses, offset, exists, T.uint32(filler))


def store_row(target: Any, offset: Any, exists: Any, registers: Any) -> Any:
    """Write the 8 or 16 bytes of `registers` at `offset` elements past the global `target`, if there is such a row."""
    function = f"store_words_if<{words_in(int(registers.shape[0]), str(registers.dtype))}>"
    return T.call_extern("handle", function, T.address_of(target), offset, exists, T.address_of(registers[0]))


def copy_row_async(to_shared: Any, source: Any, offset: Any, exists: Any) -> Any:
    """Start copying the 16 bytes at `offset` elements past the global `source`, if there is such a row."""
    return T.call_extern(
        "handle", "copy_vector_async_if", T.address_of(to_shared), T.address_of(source), offset, exists
    )


def read_shared_row(words: Any, row: tuple[Any, ...], source: Any) -> Any:
    addresses = T.address_of(words[(*row, 0)]), T.address_of(source)
    return T.call_extern("handle", f"read_shared_words<{words.shape[-1]}>", *addresses)


def reread_thread() -> Any:
    """The thread's index, for the addresses in a loop that has no register to spare.

    The compiler would work them out before the loop and spill them, and streaming loads push spills out of L1.
    """
    return T.alloc_var("int32", init=T.call_extern("int32", "reread_thread"))[0]


def meet(threads: int) -> Any:
    """A barrier that warps reach in different branches. `T.sync_threads` promises that all reach the same one."""
    return T.call_extern("handle", f"meet<{threads}>")


def prefetch_line(source: Any) -> Any:
    """Start bringing a line to the L2 cache."""
    return T.call_extern("handle", "prefetch_line", T.address_of(source))
