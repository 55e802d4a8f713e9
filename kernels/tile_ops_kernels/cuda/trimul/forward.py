"""The whole forward as one program of four kernels, so that the host pays for one call.

It reads the weights one element at a time, so they may lie at any address.

Each kernel may start before the last has ended; see `cluster.py`. Before its `pdl_sync`, `project` reads only the
arguments, which `pack` has waited for, and `output` reads nothing of `contract`, which has waited for the rest.
"""

from typing import Any

import tilelang.language as T

from tile_ops_kernels.cuda.trimul import layout
from tile_ops_kernels.cuda.trimul.contract import BLOCKS, contract
from tile_ops_kernels.cuda.trimul.output import output
from tile_ops_kernels.cuda.trimul.pack import pack_panels
from tile_ops_kernels.cuda.trimul.project import project
from tile_ops_kernels.rows import input_rows
from tile_ops_kernels.trimul_sizes import EPS, HIDDEN


def trimul_forward(dim: int, dtype: str, with_gate: bool, *, cores: int, strided: bool = False) -> Any:
    batch, n = T.dynamic("batch", "int64"), T.dynamic("n", "int64")
    rows = T.dynamic("rows", "int64")
    positions = T.dynamic("positions", "int64")
    tiles = T.dynamic("tiles", "int64")
    # TileLang launches all kernels of a program in clusters if one asks for them, so each grid must be even.
    cores -= cores % BLOCKS
    recomputes = layout.recomputes_gate(dim, dtype)

    @T.prim_func
    def trimul_forward(
        x: input_rows("x", (rows, dim), dtype, strided),
        mask: T.Tensor((batch, n, n), "float32"),
        norm_weight: T.Tensor((dim,), "float32"),
        norm_bias: T.Tensor((dim,), "float32"),
        left_proj: T.Tensor((HIDDEN, dim), "float32"),
        right_proj: T.Tensor((HIDDEN, dim), "float32"),
        left_gate: T.Tensor((HIDDEN, dim), "float32"),
        right_gate: T.Tensor((HIDDEN, dim), "float32"),
        out_gate: T.Tensor((HIDDEN, dim), "float32"),
        out_norm_weight: T.Tensor((HIDDEN,), "float32"),
        out_norm_bias: T.Tensor((HIDDEN,), "float32"),
        to_out: T.Tensor((dim, HIDDEN), "float32"),
        panels: T.Tensor(layout.panels_shape(dim), "float16"),
        channels: T.Tensor((3 * HIDDEN, positions), layout.side_dtype(dtype)),
        gate: T.Tensor(layout.gate_shape(tiles), "float16"),
        out: T.Tensor((batch, n, n, dim), dtype),
        scale: T.float32,
        incoming: T.int32,
    ) -> None:
        norm, out_norm = (norm_weight, norm_bias), (out_norm_weight, out_norm_bias)
        # Views are made here, where they cost the host nothing.
        size = layout.padded(T.int32(n))
        out_rows = T.Tensor((rows, dim), dtype, out.data)
        mask_rows = T.Tensor((rows,), "float32", mask.data)
        matrices = T.Tensor((3 * HIDDEN * T.int32(batch), size, size), channels.dtype, channels.data)

        pack_panels((left_proj, right_proj, left_gate, right_gate, out_gate, to_out), panels, dtype)
        project(x, mask_rows, norm, panels, channels, gate if with_gate else None, T.int32(n), cores)
        if incoming != 0:
            contract(matrices, scale, True, cores)
        else:
            contract(matrices, scale, False, cores)
        stored_gate, eps = None if recomputes else gate, EPS * scale * scale
        output(channels, stored_gate, x, norm, out_norm, panels, out_rows, T.int32(n), eps, cores)

    return trimul_forward
