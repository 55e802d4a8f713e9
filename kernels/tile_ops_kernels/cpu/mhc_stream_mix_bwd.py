"""Stream mix backward: a pass over a token for each input stream, all but the first from the cache."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, narrow
from tile_ops_kernels.cpu.dtypes import storage_of, to_float
from tile_ops_kernels.rows import input_rows


def mhc_stream_mix_bwd(streams: int, hidden: int, grad_dtype: str, *, strided: bool = False) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")

    @T.prim_func
    def mhc_stream_mix_bwd(
        grad_out: input_rows("grad_out", (num_tokens, streams, hidden), storage_of(grad_dtype), strided),
        x: input_rows("x", (num_tokens, streams, hidden), BF16_BITS, strided),
        mix: T.Tensor((num_tokens, streams, streams), "float32"),
        grad_x: T.Tensor((num_tokens, streams, hidden), BF16_BITS),
        grad_mix: T.Tensor((num_tokens, streams, streams), "float32"),
    ) -> None:
        with T.Kernel(num_tokens) as token:
            shares = T.alloc_local((streams,), "float32")
            sums = T.alloc_local((streams,), "float32")
            total = T.alloc_local((1,), "float32")
            for j in T.serial(streams):
                for i in T.serial(streams):
                    shares[i] = mix[token, i, j]
                    sums[i] = 0.0
                for column in T.serial(hidden):
                    total[0] = 0.0
                    for i in T.unroll(streams, explicit=True):
                        grad = to_float(grad_out[token, i, column], grad_dtype)
                        total[0] += shares[i] * grad
                        sums[i] += grad * to_float(x[token, j, column], "bfloat16")
                    grad_x[token, j, column] = narrow(total[0])
                for i in T.serial(streams):
                    grad_mix[token, i, j] = sums[i]

    return mhc_stream_mix_bwd
