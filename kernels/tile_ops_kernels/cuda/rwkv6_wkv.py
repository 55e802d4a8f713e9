"""The WKV recurrence on tensor cores: one block for each head of a sequence, which walks it in chunks of 16 tokens.

With `r` decayed from the chunk's start, `k` decayed to its end, and `scores[t, s]` the weight of token `s` at `t`:

    output = r S + scores v        S <- diag(chunk's decay) S + k^T v

Half of the warps prepare a round of chunks side by side (`rwkv6_prepare`). Meanwhile each of the others takes the
chunks of the round before in order, for the 16 values whose part of `S` it keeps in registers.
"""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda import tf32, vectors, words
from tile_ops_kernels.cuda.rwkv6_chunks import CHUNK, TILE, Plan, Prepared, four, key_of
from tile_ops_kernels.cuda.rwkv6_prepare import prepare_rounds
from tile_ops_kernels.cuda.tf32 import multiply_add, operand
from tile_ops_kernels.cuda.vectors import WARP
from tile_ops_kernels.cuda.words import LINE_BYTES, element, load_row, prefetch_line, quiet_nan, words_in
from tile_ops_kernels.rwkv6_layout import OUTPUT, SEGMENT, sweep_dtypes

# Two blocks of a 64-wide head, so that one works while the other waits. That leaves a thread 128 registers.
THREADS_PER_CORE = 512
PRELUDE = vectors.PRELUDE + words.PRELUDE + tf32.PRELUDE


def rwkv6_wkv(dtype: str, u_dtype: str, heads: int, head_size: int, sweep: str) -> Any:
    batch, length = T.dynamic("batch", "int64"), T.dynamic("length", "int64")
    states, mapped = T.dynamic("states", "int64"), T.dynamic("mapped", "int64")
    returned, segments = T.dynamic("returned", "int64"), T.dynamic("segments", "int64")
    channels = heads * head_size
    v_dtype, out_dtype = sweep_dtypes(dtype, sweep)
    plan = Plan(dtype, head_size, sweep, length)
    threads = 2 * plan.warps * WARP

    @T.prim_func
    def rwkv6_wkv(
        r: T.Tensor((batch, length, channels), dtype),
        k: T.Tensor((batch, length, channels), dtype),
        v: T.Tensor((batch, length, channels), v_dtype),
        w: T.Tensor((batch, length, channels), dtype),
        u: T.Tensor((channels,), u_dtype),
        initial_state: T.Tensor((states, heads, head_size, head_size), "float32"),
        state_map: T.Tensor((mapped,), "int64"),
        output: T.Tensor((batch, length, channels), out_dtype),
        final_state: T.Tensor((returned, heads, head_size, head_size), "float32"),
        checkpoints: T.Tensor((batch, segments, heads, head_size, head_size), "float32"),
    ) -> None:
        with T.Kernel(batch * heads, threads=threads, prelude=PRELUDE) as block:
            T.annotate_min_blocks_per_sm(THREADS_PER_CORE // threads)
            prepared, shared_u = plan.allocate(), T.alloc_shared((head_size,), "float32")
            # Transposed: the sums of a product whose rows are values and whose columns are keys.
            state = T.alloc_local((head_size // TILE, 4), "float32")
            v_words = T.alloc_local((plan.chunks, 4, words_in(2, v_dtype)), "uint32")
            values, sums = T.alloc_local((4, 2), "float32"), T.alloc_local((2, 4), "float32")
            start, token, room = T.alloc_var("int64"), T.alloc_var("int64"), T.alloc_var("int32")
            sequence, head = block // heads, block % heads
            thread = T.get_thread_binding() % (threads // 2)
            group, member = thread % WARP // 4, thread % 4
            own_values = thread // WARP * 16 + 2 * group

            if plan.has_output:
                if T.get_thread_binding() < head_size:
                    shared_u[thread] = u[head * head_size + thread]
                T.sync_threads()
            if T.get_thread_binding() < threads // 2:
                prepare_rounds(plan, prepared, (r, k, w), shared_u, sequence, head)
            else:
                T.clear(state)
                if states > 0:
                    start = T.if_then_else(mapped > 0, state_map[sequence], T.min(sequence, states - 1))
                    if start >= 0 and start < states:
                        _load_state(state, initial_state, (start, head), member, own_values)
                    else:
                        T.fill(state, quiet_nan())
                for turn in T.serial(plan.rounds):
                    token = plan.token(turn, 4 * member)
                    room = plan.room(token)
                    for i in T.unroll(4 * plan.chunks):
                        step = plan.direction * (i // 4 * CHUNK + i % 4)
                        at = (sequence, token, head * head_size + own_values)
                        load_row(v_words, (i // 4, i % 4), v[at], step * channels, step < room)
                    if sweep != OUTPUT and turn % (SEGMENT // plan.round_tokens) == 0:
                        _store_state(checkpoints, (sequence, token // SEGMENT, head), state, member, own_values)
                    plan.hand_over()
                    _prefetch(plan, (r, k, w), v, (sequence, turn, head), thread)

                    token = plan.token(turn, 2 * group)
                    room = plan.room(token)
                    for chunk in T.unroll(plan.chunks):
                        for i in T.unroll(8):
                            values[i // 2, i % 2] = element(v_words, (chunk, i // 2), i % 2, v_dtype)
                        _take_chunk(plan, prepared, plan.first_chunk(turn) + chunk, state, values, sums, thread % WARP)
                        if plan.has_output:
                            for second in T.unroll(2):
                                step = plan.direction * (chunk * CHUNK + second)
                                channel = head * head_size + thread // WARP * 16 + 4 * member
                                _store_output(output, (sequence, token + step, channel), step < room, sums, second)
                if returned > 0:
                    _store_state(final_state, (sequence, head), state, member, own_values)

    return rwkv6_wkv


@T.macro
def _take_chunk(plan: Plan, prepared: Prepared, chunk: Any, state: Any, values: Any, sums: Any, lane: Any) -> None:
    """Leave the chunk's output in `sums`, and advance `state`. `values[token, value]` is the lane's part of `v`."""
    left, k, decay, update = (T.alloc_local((4,), "float32") for _ in range(4))
    group, member = lane // 4, lane % 4
    if plan.has_output:
        T.clear(sums)
        for part in T.unroll(2 * plan.slabs):
            for i in T.vectorized(4):
                left[i] = prepared.scores[chunk, part // 2, part % 2, lane, i]
            for i in T.unroll(2):
                multiply_add(sums[i, 0], four(left), [values[part % 2 * 2 + j, i] for j in (0, 1)], plan.precise)
    for tile in T.unroll(state.shape[0]):
        if plan.has_output:
            for i in T.vectorized(4):
                left[i] = prepared.r[chunk, tile, lane, i]
            for i in T.unroll(2):
                multiply_add(sums[i, 0], four(left), [state[tile, 2 * i], state[tile, 2 * i + 1]], plan.precise)
        for i in T.vectorized(4):
            k[i] = prepared.k[chunk, tile, group % 2, member // 2, group // 2 * 8 + member % 2 * 4 + i]
        if tile % 2 == 0:
            for i in T.vectorized(4):
                decay[i] = prepared.decay[chunk, key_of(tile // 2 * 2, member, 0) + i]
        # Tensor cores round their sums towards zero, which would wear the state down.
        T.clear(update)
        for half in T.unroll(2):
            # Rounding also gives these registers of their own; shared with the pairs above, each use copies them.
            transposed = [operand(values[2 * half + i // 2, i % 2], plan.precise) for i in (0, 1, 2, 3)]
            multiply_add(update[0], transposed, [k[2 * half], k[2 * half + 1]], plan.precise)
        for i in T.unroll(4):
            state[tile, i] = state[tile, i] * decay[tile % 2 * 2 + i % 2] + update[i]


@T.macro
def _prefetch(plan: Plan, inputs: tuple[Any, ...], v: Any, at: tuple[Any, Any, Any], thread: Any) -> None:
    """Fetch to the L2 cache what is loaded next: `v` of the next round, and `r`, `k` and `w` of the one after."""
    sequence, turn, head = at
    if plan.has_output:
        _prefetch_round(plan, inputs[0], sequence, turn + 2, head, thread)
    _prefetch_round(plan, inputs[1], sequence, turn + 2, head, thread)
    _prefetch_round(plan, inputs[2], sequence, turn + 2, head, thread)
    _prefetch_round(plan, v, sequence, turn + 1, head, thread)


@T.macro
def _prefetch_round(plan: Plan, source: Any, sequence: Any, turn: Any, head: Any, thread: Any) -> None:
    lines = max(1, 4 * words_in(plan.head_size, str(source.dtype)) // LINE_BYTES)
    token = plan.token(turn, thread // lines)
    if thread < plan.round_tokens * lines and turn < plan.rounds and token < plan.length:
        prefetch_line(source[sequence, token, head * plan.head_size + thread % lines * (plan.head_size // lines)])


@T.macro
def _store_output(output: Any, at: tuple[Any, Any, Any], exists: Any, sums: Any, second: Any) -> None:
    ordered, rounded = T.alloc_local((4,), "float32"), T.alloc_local((4,), output.dtype)
    for i in T.unroll(4):
        ordered[i] = sums[i % 2, 2 * second + i // 2]
    for i in T.vectorized(4):
        rounded[i] = ordered[i]
    if exists:
        for i in T.vectorized(4):
            output[at[0], at[1], at[2] + i] = rounded[i]


@T.macro
def _load_state(state: Any, source: Any, at: tuple[Any, ...], member: Any, first_value: Any) -> None:
    for tile in T.unroll(state.shape[0]):
        for i in T.unroll(4):
            state[tile, i] = source[(*at, key_of(tile, member, i % 2), first_value + i // 2)]


@T.macro
def _store_state(target: Any, at: tuple[Any, ...], state: Any, member: Any, first_value: Any) -> None:
    pair = T.alloc_local((2,), "float32")
    for tile in T.unroll(state.shape[0]):
        for side in T.unroll(2):
            for i in T.unroll(2):
                pair[i] = state[tile, 2 * i + side]
            for i in T.vectorized(2):
                target[(*at, key_of(tile, member, side), first_value + i)] = pair[i]
