"""Sparse vector times matrix, in one launch and without atomics.

A cluster owns a strip of columns. Its warps take the rows in turns of 32, so that a run of zeros is shared out too.
Each warp lists its non-zero rows first: every load that it then has in flight is a useful one.
"""

import math
from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda import cluster, vectors
from tile_ops_kernels.cuda.vectors import VECTOR_BYTES, WARP, read_elements, stream_vector
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.sizes import ceil_div

# Blocks in a cluster, warps in a block, and loads that a thread has in flight. Only a pair may fill multiprocessors:
# a larger cluster of such blocks waits for room, which costs a fifth of the speed.
MANY_STRIPS_PLAN = (2, 32, 4)
FEW_STRIPS_PLAN = (8, 8, 8)
# Pairs fill a card from this many strips.
MANY_STRIPS = 64
# The turns that a warp lists at a time.
TURNS = 4
# Narrower strips would split the 128-byte lines of the cache.
MIN_LANES = 8
# Tells the wrapper not to launch once for each vector of a batch.
TAKES_MANY_VECTORS = True


def rwkv_mm_sparsity(columns: int, dtype: str, many: bool = False, *, strided: bool = False) -> Any:
    """With `many`, `k` and the output have an axis of vectors before their own."""
    num_rows = T.dynamic("num_rows", "int64")
    num_vectors = T.dynamic("num_vectors", "int64") if many else 1
    leading = (num_vectors,) if many else ()
    width = math.gcd(columns, VECTOR_BYTES * 8 // T.dtype(dtype).bits)
    lanes = next((count for count in (32, 16) if columns >= MANY_STRIPS * count * width), MIN_LANES)
    strip_columns, rows_per_load = lanes * width, WARP // lanes
    strips = ceil_div(columns, strip_columns)
    blocks, warps, loads = MANY_STRIPS_PLAN if strips >= MANY_STRIPS else FEW_STRIPS_PLAN
    turn_rows = blocks * warps * WARP
    prelude = vectors.PRELUDE + cluster.PRELUDE

    # A strip's vectors run together, and share its rows through the L2 cache.
    def of_vector(block: Any, index: Any) -> Any:
        return (block // blocks % num_vectors, index) if many else index

    @T.prim_func
    def rwkv_mm_sparsity(
        k: input_rows("k", (*leading, num_rows), dtype, strided),
        v: input_rows("v", (num_rows, columns), dtype, strided),
        output: T.Tensor((*leading, columns), dtype),
    ) -> None:
        with T.Kernel(
            blocks * strips * num_vectors, threads=warps * WARP, cluster_dims=blocks, prelude=prelude
        ) as block:
            listed_rows = T.alloc_shared((warps, TURNS * WARP), "int32")
            listed_factors = T.alloc_shared((warps, TURNS * WARP), "float32")
            warp_sums = T.alloc_shared((warps, strip_columns), "float32", scope="shared")
            block_sums = T.alloc_shared((blocks, strip_columns), "float32", scope="shared")
            mailbox = T.alloc_shared((1,), "uint64", scope="shared")
            factors = T.alloc_local((TURNS,), "float32")
            loaded = T.alloc_local((loads, width), dtype)
            total = T.alloc_local((width,), "float32")
            count = T.alloc_local((1,), "int32")
            non_zero_lanes = T.alloc_local((1,), "uint32")
            thread = T.get_thread_binding()
            warp, lane = thread // WARP, thread % WARP
            rank = block % blocks
            first_column = T.cast(block // blocks // num_vectors, "int64") * strip_columns
            # Lanes beyond the last column repeat the last vector; their sums are not stored.
            column = T.min(first_column + lane % lanes * width, columns - width)

            if thread == 0:
                cluster.open_mailbox(mailbox[0])
            T.cluster_arrive_relaxed()
            T.pdl_sync()

            T.clear(total)
            for sweep in T.serial(T.ceildiv(num_rows, TURNS * turn_rows)):
                first_row = sweep * TURNS * turn_rows + (warp * blocks + rank) * WARP
                for turn in T.unroll(TURNS):
                    factors[turn] = T.cast(
                        k[of_vector(block, T.min(first_row + turn * turn_rows + lane, num_rows - 1))], "float32"
                    )
                count[0] = 0
                for turn in T.unroll(TURNS):
                    counts = T.And(factors[turn] != 0, first_row + turn * turn_rows + lane < num_rows)
                    non_zero_lanes[0] = T.cast(T.ballot_sync(counts), "uint32")
                    if counts:
                        before = T.popcount(non_zero_lanes[0] & ((T.uint32(1) << lane) - 1))
                        listed_rows[warp, count[0] + T.cast(before, "int32")] = turn * turn_rows + lane
                        listed_factors[warp, count[0] + T.cast(before, "int32")] = factors[turn]
                    count[0] += T.cast(T.popcount(non_zero_lanes[0]), "int32")
                T.sync_warp()

                for batch in T.unroll(T.ceildiv(count[0], loads * rows_per_load), unroll_factor=1):
                    first_entry = batch * loads * rows_per_load + lane // lanes
                    for i in T.unroll(loads):
                        if first_entry + i * rows_per_load < count[0]:
                            row = first_row + listed_rows[warp, first_entry + i * rows_per_load]
                            read_elements(loaded, i, v, (row,), column, stream_vector)
                    for i in T.unroll(loads):
                        if first_entry + i * rows_per_load < count[0]:
                            factor = listed_factors[warp, first_entry + i * rows_per_load]
                            for c in T.unroll(width):
                                total[c] += factor * T.cast(loaded[i, c], "float32")
                T.sync_warp()

            for i in T.unroll(rows_per_load.bit_length() - 1):
                for c in T.unroll(width):
                    total[c] += T.shfl_xor(total[c], lanes << i)
            if lane < lanes:
                for c in T.vectorized(width):
                    warp_sums[warp, lane * width + c] = total[c]
            T.sync_threads()

            T.cluster_wait()
            if thread < strip_columns:
                total[0] = 0.0
                for i in T.unroll(warps):
                    total[0] += warp_sums[i, thread]
                cluster.send_float(mailbox[0], block_sums[rank, thread], 0, total[0])
                if rank == 0:
                    if thread == 0:
                        cluster.expect_floats(mailbox[0], blocks * strip_columns)
                    cluster.await_delivery(mailbox[0], 0)
                    total[0] = 0.0
                    for i in T.unroll(blocks):
                        total[0] += block_sums[i, thread]
                    if first_column + thread < columns:
                        output[of_vector(block, first_column + thread)] = T.cast(total[0], dtype)

    return rwkv_mm_sparsity
