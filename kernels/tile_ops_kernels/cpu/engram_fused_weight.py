"""The product of the two Engram weights."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.bfloat16 import BF16_BITS, widen
from tile_ops_kernels.engram_math import STREAMS


def engram_fused_weight(hidden: int) -> Any:
    @T.prim_func
    def engram_fused_weight(
        weight_hidden: T.Tensor((STREAMS, hidden), BF16_BITS),
        weight_embed: T.Tensor((STREAMS, hidden), BF16_BITS),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
    ) -> None:
        with T.Kernel(STREAMS) as stream:
            for i in T.serial(hidden):
                weight_fused[stream, i] = widen(weight_hidden[stream, i]) * widen(weight_embed[stream, i])

    return engram_fused_weight
