"""One token of WKV, for decoding: a block streams one head's state through its registers, as a copy would."""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda import vectors, words
from tile_ops_kernels.cuda.rwkv6.states import first_state_index
from tile_ops_kernels.cuda.vectors import store_vector, stream_vector
from tile_ops_kernels.cuda.words import element, load_row, quiet_nan, words_in
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.rwkv6_plan import output_dtype

# A thread holds this many rows of the state, and this many floats of each.
ROWS, FLOATS = 4, 4
R, K, BONUS, LOSS = FACTORS = range(4)


def step(dtype: str, u_dtype: str, heads: int, head_size: int, strided: bool) -> Any:
    batch, states = T.dynamic("batch", "int64"), T.dynamic("states", "int64")
    mapped, returned = T.dynamic("mapped", "int64"), T.dynamic("returned", "int64")
    channels = heads * head_size
    row_threads = head_size // FLOATS
    rows_at_once = head_size // ROWS
    threads = rows_at_once * row_threads

    @T.prim_func
    def rwkv6_wkv_step(
        r: input_rows("r", (batch, 1, channels), dtype, strided),
        k: input_rows("k", (batch, 1, channels), dtype, strided),
        v: input_rows("v", (batch, 1, channels), dtype, strided),
        w: input_rows("w", (batch, 1, channels), dtype, strided),
        u: T.Tensor((channels,), u_dtype),
        initial_state: T.Tensor((states, heads, head_size, head_size), "float32"),
        state_map: T.Tensor((mapped,), "int64"),
        output: T.Tensor((batch, 1, channels), output_dtype(dtype)),
        final_state: T.Tensor((returned, heads, head_size, head_size), "float32"),
    ) -> None:
        with T.Kernel(batch * heads, threads=threads, prelude=vectors.PRELUDE + words.PRELUDE) as block:
            shared_factors = T.alloc_shared((head_size, len(FACTORS)), "float32", scope="shared")
            shared_sums = T.alloc_shared((rows_at_once, head_size), "float32", scope="shared")
            state = T.alloc_local((ROWS, FLOATS), "float32")
            factors = T.alloc_local((len(FACTORS),), "float32")
            v_words = T.alloc_local((words_in(FLOATS, dtype),), "uint32")
            sums = T.alloc_local((FLOATS,), "float32")
            start = T.alloc_local((1,), "int64")
            thread = T.get_thread_binding()
            sequence, head = block // heads, block % heads
            first_row, column = thread // row_threads, thread % row_threads * FLOATS

            T.clear(state)
            if states > 0:
                start[0] = first_state_index(initial_state, state_map, sequence)
                if start[0] >= 0 and start[0] < states:
                    for i in T.unroll(ROWS):
                        stream_vector(state[i, 0], initial_state[start[0], head, i * rows_at_once + first_row, column])
                else:
                    T.fill(state, quiet_nan())
            load_row(v_words, (), v[sequence, 0, head * head_size + column], 0, True)
            if thread < head_size:
                channel = head * head_size + thread
                factors[R] = r[sequence, 0, channel]
                factors[K] = k[sequence, 0, channel]
                factors[BONUS] = factors[K] * T.float32(u[channel])
                # A decay near 1 has too few digits left for what it takes away, and the error grows with each step.
                factors[LOSS] = T.call_pure_extern("float32", "expm1f", -T.exp(T.float32(w[sequence, 0, channel])))
                for j in T.vectorized(len(FACTORS)):
                    shared_factors[thread, j] = factors[j]
            T.sync_threads()

            T.clear(sums)
            for i in T.unroll(ROWS):
                for j in T.vectorized(len(FACTORS)):
                    factors[j] = shared_factors[i * rows_at_once + first_row, j]
                for j in T.unroll(FLOATS):
                    value = element(v_words, (), j, dtype)
                    sums[j] += factors[R] * (state[i, j] + factors[BONUS] * value)
                    state[i, j] += factors[LOSS] * state[i, j]
                    state[i, j] += factors[K] * value
                if returned > 0:
                    store_vector(final_state[sequence, head, i * rows_at_once + first_row, column], state[i, 0])
            for j in T.vectorized(FLOATS):
                shared_sums[first_row, column + j] = sums[j]
            T.sync_threads()
            if thread < head_size:
                sums[0] = 0.0
                for i in T.unroll(rows_at_once):
                    sums[0] += shared_sums[i, thread]
                output[sequence, 0, head * head_size + thread] = sums[0]

    return rwkv6_wkv_step
