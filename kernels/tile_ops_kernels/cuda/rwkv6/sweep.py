"""The WKV recurrence on tensor cores: one block for each head of a piece, which walks it in chunks of 16 tokens.

Half of the warps prepare a round of chunks side by side, while the others advance the state through the round before.
"""

from functools import partial
from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda import tf32, vectors, words
from tile_ops_kernels.cuda.rwkv6.advance import advance_round, position, store_state
from tile_ops_kernels.cuda.rwkv6.chunks import TILE, Tiling, Walk, blocks_per_core, piece_bounds
from tile_ops_kernels.cuda.rwkv6.prepare import prepare_rounds
from tile_ops_kernels.cuda.rwkv6.states import Start, checkpoint_shape, load_start, summary_shape
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.rwkv6_plan import output_dtype, sweep_dtypes

PRELUDE = vectors.PRELUDE + words.PRELUDE + tf32.PRELUDE


def sweep(dtype: str, u_dtype: str, heads: int, head_size: int, strided: bool, reverse: bool) -> Any:
    """Only the reverse sweep writes `checkpoints`."""
    batch, length, states, mapped = (T.dynamic(name, "int64") for name in ("batch", "length", "states", "mapped"))
    summarised, returned, segments = (T.dynamic(name, "int64") for name in ("summarised", "returned", "segments"))
    tokens = (batch, length, heads * head_size)
    v_dtype, out_dtype = sweep_dtypes(dtype, reverse)
    tiling = Tiling(dtype, head_size, reverse, has_output=True, length=length)

    @T.prim_func
    def rwkv6_wkv(
        r: input_rows("r", tokens, dtype, strided),
        k: input_rows("k", tokens, dtype, strided),
        v: input_rows("v", tokens, v_dtype, strided),
        w: input_rows("w", tokens, dtype, strided),
        u: T.Tensor((heads * head_size,), u_dtype),
        initial_state: T.Tensor((states, heads, head_size, head_size), "float32"),
        state_map: T.Tensor((mapped,), "int64"),
        summaries: T.Tensor(summary_shape(summarised, batch, heads, head_size), "float32"),
        output: T.Tensor(tokens, out_dtype),
        final_state: T.Tensor((returned, heads, head_size, head_size), "float32"),
        checkpoints: T.Tensor(checkpoint_shape(segments, batch, heads, head_size), output_dtype(dtype)),
    ) -> None:
        with T.Kernel(batch * heads, summarised + 1, threads=tiling.threads, prelude=PRELUDE) as (block, piece):
            T.annotate_min_blocks_per_sm(blocks_per_core(head_size))
            prepared, shared_u = tiling.allocate(), T.alloc_shared((head_size,), "float32")
            state = T.alloc_local((head_size // TILE, 4), "float32")
            sequence, head, thread = block // heads, block % heads, T.get_thread_binding()
            walk = Walk(sequence, head, *piece_bounds(length, piece, summarised + 1, tiling.round_tokens))

            if thread < head_size:
                shared_u[thread] = u[head * head_size + thread]
            T.sync_threads()
            if thread < tiling.threads // 2:
                prepare_rounds(tiling, prepared, (r, k, w), shared_u, walk)
            else:
                start = Start(initial_state, state_map, summaries)
                load_start(state, partial(position, thread - tiling.threads // 2), start, piece, sequence, head)
                for turn in T.serial(walk.first, walk.end):
                    advance_round(tiling, prepared, state, (r, k, v, w), (output, checkpoints), walk, turn)
                if returned > 0 and piece == summarised:
                    store_state(final_state, (sequence, head), state, thread - tiling.threads // 2)

    return rwkv6_wkv


def summary(dtype: str, u_dtype: str, heads: int, head_size: int, strided: bool, reverse: bool) -> Any:
    """A sweep with no output, from a state of zeros, through each piece but the last."""
    batch, length, summarised = (T.dynamic(name, "int64") for name in ("batch", "length", "summarised"))
    tokens = (batch, length, heads * head_size)
    tiling = Tiling(dtype, head_size, reverse, has_output=False, length=length)

    @T.prim_func
    def rwkv6_wkv_summary(
        k: input_rows("k", tokens, dtype, strided),
        v: input_rows("v", tokens, sweep_dtypes(dtype, reverse)[0], strided),
        w: input_rows("w", tokens, dtype, strided),
        summaries: T.Tensor(summary_shape(summarised, batch, heads, head_size), "float32"),
    ) -> None:
        with T.Kernel(batch * heads, summarised, threads=tiling.threads, prelude=PRELUDE) as (block, piece):
            T.annotate_min_blocks_per_sm(blocks_per_core(head_size))
            prepared = tiling.allocate()
            state, kept = T.alloc_local((head_size // TILE, 4), "float32"), T.alloc_var("float32")
            sequence, head = block // heads, block % heads
            thread = T.get_thread_binding() % (tiling.threads // 2)
            walk = Walk(sequence, head, *piece_bounds(length, piece, summarised + 1, tiling.round_tokens))

            if T.get_thread_binding() < tiling.threads // 2:
                prepare_rounds(tiling, prepared, (None, k, w), None, walk)
            else:
                T.clear(state)
                kept = 1.0
                for turn in T.serial(walk.first, walk.end):
                    advance_round(tiling, prepared, state, (None, k, v, w), None, walk, turn)
                    for chunk in T.unroll(tiling.chunks):
                        kept *= prepared.decay[tiling.first_chunk(turn) + chunk, thread % head_size]
                store_state(summaries, (piece, sequence, head), state, thread)
                if thread < head_size:
                    summaries[piece, sequence, head, head_size, thread] = kept

    return rwkv6_wkv_summary
