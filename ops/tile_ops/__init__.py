"""Operators on TileLang kernels. The tensors' device picks the kernel; see docs/operators.md."""

from tile_ops.engram import engram_fused_weight, engram_gate_bwd, engram_gate_fwd, engram_grad_w_reduce
from tile_ops.engram_autograd import engram_gate
from tile_ops.runtime.sources import capture_kernel_sources

__all__ = [
    "capture_kernel_sources",
    "engram_fused_weight",
    "engram_gate",
    "engram_gate_bwd",
    "engram_gate_fwd",
    "engram_grad_w_reduce",
]
