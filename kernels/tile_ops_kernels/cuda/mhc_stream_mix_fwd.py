"""Stream mix forward: a thread takes one vector of a token from every stream. Threads follow memory order."""

import math
from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.vectors import PRELUDE, VECTOR, load_vector, read_elements
from tile_ops_kernels.rows import input_rows

THREADS = 128


def mhc_stream_mix_fwd(streams: int, hidden: int, *, strided: bool = False) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    width = math.gcd(hidden, VECTOR)
    row_vectors = hidden // width

    @T.prim_func
    def mhc_stream_mix_fwd(
        x: input_rows("x", (num_tokens, streams, hidden), "bfloat16", strided),
        mix: T.Tensor((num_tokens, streams, streams), "float32"),
        output: T.Tensor((num_tokens, streams, hidden), "bfloat16"),
    ) -> None:
        with T.Kernel(T.ceildiv(num_tokens * row_vectors, THREADS), threads=THREADS, prelude=PRELUDE) as block:
            rows = T.alloc_local((streams, width), "bfloat16")
            shares = T.alloc_local((streams, streams), "float32")
            total = T.alloc_local((width,), "float32")
            vector = T.cast(block, "int64") * THREADS + T.get_thread_binding()
            token = vector // row_vectors
            column = vector % row_vectors * width
            if token < num_tokens:
                for j in T.unroll(streams):
                    read_elements(rows, j, x, (token, j), column, load_vector)
                for i in T.unroll(streams):
                    for j in (T.unroll if streams % 2 else T.vectorized)(streams):
                        shares[i, j] = mix[token, i, j]
                for i in T.unroll(streams):
                    for c in T.unroll(width):
                        total[c] = shares[i, 0] * T.cast(rows[0, c], "float32")
                        for j in T.unroll(1, streams):
                            total[c] += shares[i, j] * T.cast(rows[j, c], "float32")
                    for c in T.vectorized(width):
                        output[token, i, column + c] = T.cast(total[c], "bfloat16")

    return mhc_stream_mix_fwd
