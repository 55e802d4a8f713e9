"""Stream mix forward. The tiles of all tokens are shared out evenly, so a few tokens still reach many cores."""

from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import LANES
from tile_ops_kernels.ascend.pipeline import held_index, read_once, share
from tile_ops_kernels.ascend.stream_mix import INPUTS, OUTPUTS, choose_tiles, mix_rows
from tile_ops_kernels.ascend.vectors import load_one, on_cores, vector_code


def mhc_stream_mix_fwd(streams: int, hidden: int, *, cores: int) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    tiles, entries = choose_tiles(streams, hidden, input_bytes=2), streams * streams

    def mix_tile(matrices: Any, x: Any, output: Any, step: Any, width: Any) -> None:
        source, result, width = (held_index(index) for index in (INPUTS.slot(step), OUTPUTS.slot(step), width))
        with vector_code():
            mix_rows(lambda i, j: load_one(matrices[source, i * streams + j]), x, source, output, result, width)

    @T.prim_func
    def mhc_stream_mix_fwd(
        x: T.Tensor((num_tokens, streams, hidden), "bfloat16"),
        mix: T.Tensor((num_tokens, streams, streams), "float32"),
        output: T.Tensor((num_tokens, streams, hidden), "bfloat16"),
    ) -> None:
        blocks = T.min(num_tokens * tiles.count, cores)
        with on_cores(blocks) as core:
            matrices = T.alloc_shared((INPUTS.slots, LANES), "float32")
            x_tiles = T.alloc_shared((INPUTS.slots, streams, tiles.size), "bfloat16")
            output_tiles = T.alloc_shared((OUTPUTS.slots, streams, tiles.size), "bfloat16")
            first, steps = share(num_tokens * tiles.count, blocks, core)
            with INPUTS.in_use(), OUTPUTS.in_use():
                for step in T.serial(steps):
                    token = T.truncdiv(first + step, tiles.count)
                    own, width = tiles.at(held_index(T.truncmod(first + step, tiles.count)))
                    with INPUTS.filling(step) as slot:
                        read_once(x[token, :, own], x_tiles[slot, :, :width])
                        T.copy(T.reshape(mix, (num_tokens, entries))[token, :], matrices[slot, :entries])
                    with INPUTS.draining(step), OUTPUTS.filling(step):
                        mix_tile(matrices, x_tiles, output_tiles, step, width)
                    with OUTPUTS.draining(step) as slot:
                        T.copy(output_tiles[slot, :, :width], output[token, :, own])

    return mhc_stream_mix_fwd
