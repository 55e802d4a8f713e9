"""Operators for JAX, on the same kernels as PyTorch's; see docs/operators/jax.md."""

try:
    from tile_ops.jax.mhc import mhc_stream_mix
    from tile_ops.jax.rwkv6 import rwkv6_wkv
except ModuleNotFoundError as error:
    error.add_note("tile_ops.jax needs the jax extra: pip install 'perf-history[jax]'")
    raise

__all__ = ["mhc_stream_mix", "rwkv6_wkv"]
