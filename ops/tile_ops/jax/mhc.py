"""The mHC stream mix for JAX."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from tile_ops import mhc
from tile_ops.jax.arguments import as_meta, with_plain_dtype_names
from tile_ops.jax.launch import Constants, launch, on_each_platform
from tile_ops.runtime.operator import Operator

Pass = Callable[..., list[Array]]


def mhc_stream_mix(x: Array, mix: Array) -> Array:
    """Return bf16 `mix @ x`, differentiable once in both: `x` is bf16 `(..., s, d)` and `mix` fp32 `(..., s, s)`."""
    tensors = as_meta("x", x), as_meta("mix", mix)
    with with_plain_dtype_names():
        mhc.mhc_stream_mix(*tensors)
    output: Array = _compiled(x, mix)
    return output


def _run(operator: Operator, options: tuple[str, ...], inputs: Sequence[Array], like: Sequence[Array]) -> list[Array]:
    """Launch with one axis of tokens. The results have the shapes and dtypes of `like`."""
    if not inputs[0].size:
        return [jnp.zeros_like(array) for array in like]
    constants: Constants = (*inputs[0].shape[-2:], *options)
    outputs = [(_by_token(array).shape, array.dtype) for array in like]
    results = on_each_platform(
        lambda platform, *arrays: launch(operator, platform, constants, arrays, outputs), *map(_by_token, inputs)
    )
    return [result.reshape(array.shape) for result, array in zip(results, like, strict=True)]


def _by_token(array: Array) -> Array:
    return array.reshape(-1, *array.shape[-2:])


def _mapped_in_one_launch(function: Pass) -> Pass:
    """Under `vmap`, the mapped axis is one more leading axis."""
    mapped = jax.custom_batching.custom_vmap(function)

    def rule(size: int, has_axis: list[bool], *arrays: Array) -> tuple[list[Array], list[bool]]:
        pairs = zip(arrays, has_axis, strict=True)
        results = mapped(*(array if has else jnp.broadcast_to(array, (size, *array.shape)) for array, has in pairs))
        return results, [True] * len(results)

    mapped.def_vmap(rule)
    return mapped


@_mapped_in_one_launch
def _forward(x: Array, mix: Array) -> list[Array]:
    return _run(mhc.STREAM_MIX_FWD, (), (x, mix), (x,))


@_mapped_in_one_launch
def _backward(grad_out: Array, x: Array, mix: Array) -> list[Array]:
    return _run(mhc.STREAM_MIX_BWD, (grad_out.dtype.name,), (grad_out, x, mix), (x, mix))


@jax.custom_vjp
def _stream_mix(x: Array, mix: Array) -> Array:
    return _forward(x, mix)[0]


_stream_mix.defvjp(
    lambda x, mix: (_stream_mix(x, mix), (x, mix)), lambda inputs, grad_out: tuple(_backward(grad_out, *inputs))
)
_compiled = jax.jit(_stream_mix)
