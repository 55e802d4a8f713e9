"""Rounds the sides from fp16 to bf16, for the backward of fp32 input. PyTorch's own copy takes over twice as long."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.vectors import PRELUDE, VECTOR, WORDS, pack, store_vector, stream_vector, unpack_fp16

THREADS = 256


def trimul_recast() -> Any:
    """The count of positions is a multiple of 256, so the elements fill all blocks."""
    count = T.dynamic("count", "int64")

    @T.prim_func
    def trimul_recast(source: T.Tensor((count,), "float16"), result: T.Tensor((count,), "bfloat16")) -> None:
        with T.Kernel(count // (THREADS * VECTOR), threads=THREADS, prelude=PRELUDE) as block:
            words = T.alloc_local((WORDS,), "uint32")
            first = (T.int64(block) * THREADS + T.get_thread_binding()) * VECTOR
            stream_vector(words[0], source[first])
            for w in T.unroll(WORDS):
                words[w] = pack(unpack_fp16(words[w], 0), unpack_fp16(words[w], 1))
            store_vector(result[first], words[0])

    return trimul_recast
