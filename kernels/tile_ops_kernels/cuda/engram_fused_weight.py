"""The product of the two Engram weights. It takes as long as a launch and one memory latency."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.engram_math import HIDDEN_MULTIPLE, STREAMS

THREADS = 64


def engram_fused_weight(hidden: int) -> Any:
    @T.prim_func
    def engram_fused_weight(
        weight_hidden: T.Tensor((STREAMS, hidden), "bfloat16"),
        weight_embed: T.Tensor((STREAMS, hidden), "bfloat16"),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
    ) -> None:
        with T.Kernel(hidden // HIDDEN_MULTIPLE, threads=THREADS) as block:
            for stream, i in T.Parallel(STREAMS, HIDDEN_MULTIPLE):
                column = block * HIDDEN_MULTIPLE + i
                left = T.cast(weight_hidden[stream, column], "float32")
                weight_fused[stream, column] = left * T.cast(weight_embed[stream, column], "float32")

    return engram_fused_weight
