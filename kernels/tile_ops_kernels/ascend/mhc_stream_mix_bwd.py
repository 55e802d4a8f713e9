"""Stream mix backward. A core takes whole tokens, since `grad_mix` sums over all tiles of one."""

from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import LANES
from tile_ops_kernels.ascend.pipeline import Pieces, held, held_index, read_once, share
from tile_ops_kernels.ascend.stream_mix import INPUTS, OUTPUTS, choose_tiles, mix_rows, row_groups
from tile_ops_kernels.ascend.vectors import (
    Accumulator,
    await_memory,
    columns,
    full,
    lane_numbers,
    load,
    load_one,
    on_cores,
    store,
    store_one,
    vector_code,
)
from tile_ops_kernels.sizes import element_bytes


def mhc_stream_mix_bwd(streams: int, hidden: int, grad_dtype: str, *, cores: int) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    tiles, entries = choose_tiles(streams, hidden, input_bytes=2 + element_bytes(grad_dtype)), streams * streams

    @T.prim_func
    def mhc_stream_mix_bwd(
        grad_out: T.Tensor((num_tokens, streams, hidden), grad_dtype),
        x: T.Tensor((num_tokens, streams, hidden), "bfloat16"),
        mix: T.Tensor((num_tokens, streams, streams), "float32"),
        grad_x: T.Tensor((num_tokens, streams, hidden), "bfloat16"),
        grad_mix: T.Tensor((num_tokens, streams, streams), "float32"),
    ) -> None:
        with on_cores(T.min(num_tokens, cores)) as core:
            chip = OnCore(streams, tiles, grad_dtype)
            first_token, tokens = share(num_tokens, T.min(num_tokens, cores), core)
            with INPUTS.in_use(), OUTPUTS.in_use():
                for step in T.serial(tokens * tiles.count):
                    token, tile = first_token + step // tiles.count, step % tiles.count
                    own, width = tiles.at(tile)
                    with INPUTS.filling(step) as slot:
                        read_once(grad_out[token, :, own], chip.grad_out[slot, :, :width])
                        read_once(x[token, :, own], chip.x[slot, :, :width])
                        T.copy(T.reshape(mix, (num_tokens, entries))[token, :], chip.mix[slot, :entries])
                    if tile == 0:
                        chip.clear_sums()
                    with INPUTS.draining(step), OUTPUTS.filling(step):
                        chip.visit_tile(step, width)
                    with OUTPUTS.draining(step) as slot:
                        T.copy(chip.grad_x[slot, :, :width], grad_x[token, :, own])
                        if tile == tiles.count - 1:
                            T.copy(chip.grad_mix[slot, :entries], T.reshape(grad_mix, (num_tokens, entries))[token, :])

    return mhc_stream_mix_bwd


class OnCore:
    """A core's buffers, and the vector code that works on them. One register holds a whole matrix."""

    def __init__(self, streams: int, tiles: Pieces, grad_dtype: str) -> None:
        self.streams, self.is_ragged = streams, tiles.total % LANES != 0
        self.grad_out = T.alloc_shared((INPUTS.slots, streams, tiles.size), grad_dtype)
        self.x = T.alloc_shared((INPUTS.slots, streams, tiles.size), "bfloat16")
        self.mix = T.alloc_shared((INPUTS.slots, LANES), "float32")
        self.grad_x = T.alloc_shared((OUTPUTS.slots, streams, tiles.size), "bfloat16")
        self.grad_mix = T.alloc_shared((OUTPUTS.slots, LANES), "float32")
        self.tile_sums, self.token_sums = (T.alloc_shared((LANES,), "float32") for _ in range(2))

    def clear_sums(self) -> None:
        with vector_code():
            store(self.token_sums[0], full(0.0))

    def visit_tile(self, step: Any, width: Any) -> None:
        source, result, width = (held_index(index) for index in (INPUTS.slot(step), OUTPUTS.slot(step), width))
        limit = held(T.cast(width, "float32")) if self.is_ragged else None
        with vector_code():
            for group in row_groups(self.streams):
                self._sum_products(group, source, width, limit)
            # Between the sums' stores and their load, so that the barrier has little to wait for.
            mix_rows(
                lambda i, j: load_one(self.mix[source, j * self.streams + i]),
                self.grad_out,
                source,
                self.grad_x,
                result,
                width,
            )
            await_memory()
            sums = load(self.token_sums[0]) + load(self.tile_sums[0])
            store(self.token_sums[0], sums)
            store(self.grad_mix[result, 0], sums)

    def _sum_products(self, group: range, slot: Any, width: Any, limit: Any) -> None:
        """With a `limit`, the lanes from that column on hold leftovers, and count as zero."""
        sums = {(i, j): Accumulator() for i in group for j in range(self.streams)}
        position = None if limit is None else Accumulator(lane_numbers())
        for column in columns(width):
            grads = [load(self.grad_out[slot, i, column]) for i in group]
            xs = [load(self.x[slot, j, column]) for j in range(self.streams)]
            if position is not None:
                here, zero = position.value(), full(0.0)
                grads, xs = ([here.where("lt", limit, value, zero) for value in values] for values in (grads, xs))
                position.set(here + float(LANES))
            for (i, j), running in sums.items():
                running.add_product(grads[i - group.start], xs[j])
        for (i, j), running in sums.items():
            store_one(self.tile_sums[i * self.streams + j], running.value().sum())
