"""A small, correct Ascend program for the tests of the emulator and of the backend."""

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import LANES
from tile_ops_kernels.ascend.pipeline import COPY_IN, COPY_OUT, SCALAR, VECTOR, InPlaceRing, Ring, set_flag, wait_flag
from tile_ops_kernels.ascend.vectors import await_memory, columns, load, on_cores, store, vector_code

ROWS, WIDTH, CORES = 6, 128, 2


def scale_rows(buffer_width=WIDTH):
    """`y = (factor * x)^2`, for the rows of `x` that start with a positive number; the others are left alone."""
    inputs, outputs = Ring(COPY_IN, VECTOR, 1), Ring(VECTOR, COPY_OUT, 1)

    @T.prim_func
    def scale_rows(x: T.Tensor((ROWS, WIDTH), "float32"), y: T.Tensor((ROWS, WIDTH), "float32"), factor: T.float32):
        with T.Kernel(CORES) as core:
            source, scaled, squared = (T.alloc_shared((buffer_width,), "float32") for _ in range(3))
            with inputs.in_use(), outputs.in_use():
                for step in T.serial(ROWS // CORES):
                    with inputs.filling(step):
                        T.copy(x[step * CORES + core, :], source[:WIDTH])
                    with inputs.draining(step), outputs.filling(step), vector_code():
                        for column in columns(WIDTH):
                            store(scaled[column], load(source[column]) * factor)
                        await_memory()
                        for column in columns(WIDTH):
                            value = load(scaled[column])
                            store(squared[column], value * value)
                    set_flag(VECTOR, SCALAR)
                    wait_flag(VECTOR, SCALAR)
                    with outputs.draining(step):
                        if scaled[0] > 0.0:
                            T.copy(squared[:WIDTH], y[step * CORES + core, :])

    return scale_rows


def narrow_row():
    """The first 64 values of `y` are `x` in bf16. The others are what the buffer held."""
    ring = InPlaceRing(1)

    @T.prim_func
    def narrow_row(x: T.Tensor((LANES,), "float32"), y: T.Tensor((3 * LANES,), "bfloat16")):
        with on_cores(1):
            wide, narrow = T.alloc_shared((LANES,), "float32"), T.alloc_shared((3 * LANES,), "bfloat16")
            with ring.in_use():
                with ring.turn_of(COPY_IN, 0):
                    T.copy(x, wide)
                with ring.turn_of(VECTOR, 0), vector_code():
                    store(narrow[0], load(wide[0]))
                with ring.turn_of(COPY_OUT, 0):
                    T.copy(narrow, y)

    return narrow_row
