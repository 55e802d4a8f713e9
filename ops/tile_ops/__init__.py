"""Operators on TileLang kernels. The tensors' device picks the kernel; see docs/operators/README.md."""

# Not in `__all__`, where `import *` would let it hide `torch.nn`.
from tile_ops import nn as nn
from tile_ops.engram import engram_fused_weight, engram_gate_bwd, engram_gate_fwd, engram_grad_w_reduce
from tile_ops.engram_entry import engram_gate
from tile_ops.mhc import mhc_stream_mix, mhc_stream_mix_bwd, mhc_stream_mix_fwd
from tile_ops.runtime.sources import capture_kernel_sources
from tile_ops.rwkv6 import rwkv6_wkv_bwd
from tile_ops.rwkv6_entry import rwkv6_wkv
from tile_ops.rwkv_sparsity import rwkv_mm_sparsity
from tile_ops.trimul import trimul_incoming, trimul_outgoing

__all__ = [
    "capture_kernel_sources",
    "engram_fused_weight",
    "engram_gate",
    "engram_gate_bwd",
    "engram_gate_fwd",
    "engram_grad_w_reduce",
    "mhc_stream_mix",
    "mhc_stream_mix_bwd",
    "mhc_stream_mix_fwd",
    "rwkv6_wkv",
    "rwkv6_wkv_bwd",
    "rwkv_mm_sparsity",
    "trimul_incoming",
    "trimul_outgoing",
]
