"""Sparse vector times matrix: a thread owns a strip of columns, and adds to it each row whose factor is not zero."""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.dtypes import from_float, storage_of, to_float
from tile_ops_kernels.rows import input_rows

# Runs this long keep the prefetcher going, while their sums stay in the L1 cache.
STRIP_COLUMNS = 1024


def rwkv_mm_sparsity(columns: int, dtype: str, *, strided: bool = False) -> Any:
    num_rows = T.dynamic("num_rows", "int64")
    storage = storage_of(dtype)

    @T.prim_func
    def rwkv_mm_sparsity(
        k: T.Tensor((num_rows,), storage),
        v: input_rows("v", (num_rows, columns), storage, strided),
        output: T.Tensor((columns,), storage),
    ) -> None:
        with T.Kernel(T.ceildiv(columns, STRIP_COLUMNS)) as strip:
            total = T.alloc_local((STRIP_COLUMNS,), "float32")
            factor = T.alloc_local((1,), "float32")
            first_column = strip * STRIP_COLUMNS
            own_columns = T.min(STRIP_COLUMNS, columns - first_column)
            T.clear(total)
            for row in T.serial(num_rows):
                factor[0] = to_float(k[row], dtype)
                if factor[0] != 0:
                    for i in T.serial(own_columns):
                        total[i] += factor[0] * to_float(v[row, first_column + i], dtype)
            # Only with a constant count does TileLang see that strips do not overlap, and thread them.
            for i in T.serial(STRIP_COLUMNS):
                if first_column + i < columns:
                    output[first_column + i] = from_float(total[i], dtype)

    return rwkv_mm_sparsity
