"""Stream mix forward: a pass over a token for each output stream, all but the first from the cache."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, narrow, widen
from tile_ops_kernels.rows import input_rows


def mhc_stream_mix_fwd(streams: int, hidden: int, *, strided: bool = False) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")

    def mixed(x: Any, shares: Any, token: Any, column: Any) -> Any:
        terms = [shares[j] * widen(x[token, j, column]) for j in range(streams)]
        return sum(terms[1:], terms[0])

    @T.prim_func
    def mhc_stream_mix_fwd(
        x: input_rows("x", (num_tokens, streams, hidden), BF16_BITS, strided),
        mix: T.Tensor((num_tokens, streams, streams), "float32"),
        output: T.Tensor((num_tokens, streams, hidden), BF16_BITS),
    ) -> None:
        with T.Kernel(num_tokens) as token:
            shares = T.alloc_local((streams,), "float32")
            for i in T.serial(streams):
                for j in T.serial(streams):
                    shares[j] = mix[token, i, j]
                for column in T.serial(hidden):
                    total = mixed(x, shares, token, column)
                    output[token, i, column] = narrow(total)

    return mhc_stream_mix_fwd
