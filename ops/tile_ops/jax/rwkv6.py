"""RWKV-6 WKV for JAX. It follows the same plans as the PyTorch function: see `tile_ops_kernels.rwkv6_plan`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array

from tile_ops.checks import check_any_layout
from tile_ops.jax.arguments import as_meta, with_plain_dtype_names
from tile_ops.jax.launch import kernels_for, launch, on_each_platform
from tile_ops.rwkv6 import WKV
from tile_ops.rwkv6_checks import check_call, check_indices, check_options
from tile_ops_kernels.rwkv6_plan import Call, output_dtype

Arrays = dict[str, Array]


def rwkv6_wkv(
    r: Array,
    k: Array,
    v: Array,
    w: Array,
    u: Array,
    head_size: int = 64,
    *,
    initial_state: Array | None = None,
    state_map: Array | None = None,
    return_state: bool = False,
) -> Any:
    """Return the output, or with `return_state` the output and each sequence's final state; differentiable once.

    The arguments are those of `tile_ops.rwkv6_wkv`. Where `state_map` is traced, an index out of range gives NaN.
    """
    check_options(head_size, return_state)
    arrays = {"r": r, "k": k, "v": v, "w": w, "u": u}
    optional = {"initial_state": initial_state, "state_map": state_map}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    meta = {name: as_meta(name, array) for name, array in arrays.items()}
    states, indices = meta.get("initial_state"), meta.get("state_map")
    with with_plain_dtype_names():
        call = check_call(
            check_any_layout,
            meta["r"],
            meta["k"],
            meta["v"],
            meta["w"],
            meta["u"],
            head_size,
            states,
            indices,
            return_state,
        )
    if state_map is not None and not isinstance(state_map, jax.core.Tracer):
        check_indices(states, torch.from_numpy(np.array(state_map)))
    results = _with_leading_axes(call, arrays)
    return results if return_state else results[0]


@partial(jax.jit, static_argnums=0)
def _with_leading_axes(call: Call, arrays: Arrays) -> tuple[Array, ...]:
    shape, state = arrays["r"].shape, call.states(True).shape[1:]
    flat = {name: arrays[name].reshape(call.batch, *shape[-2:]) for name in "rkvw"} | {"u": arrays["u"].ravel()}
    if call.has_state:
        flat["initial_state"] = jax.lax.collapse(arrays["initial_state"][None], 0, -3)
    if call.has_map:
        flat["state_map"] = arrays["state_map"].ravel()
    if arrays["r"].size:
        results = _wkv(call, flat)
    else:
        results = {"output": jnp.zeros(shape, output_dtype(call.dtype)), "final_state": _first_states(call, flat)}
    output = results["output"].reshape(shape)
    return (output, results["final_state"].reshape(*shape[:-2], *state)) if call.returns_state else (output,)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _wkv(call: Call, arrays: Arrays) -> Arrays:
    names = ("output", "final_state") if call.returns_state else ("output",)
    results: Arrays = on_each_platform(partial(_follow, "plan_forward", call, names), arrays)
    return results


def _backward(call: Call, arrays: Arrays, grads: Arrays) -> tuple[dict[str, Array | None]]:
    given = {**arrays, "grad_out": grads["output"]}
    if call.returns_state:
        given["grad_state"] = grads["final_state"]
    names = ("grad_r", "grad_k", "grad_v", "grad_w", "grad_u_partial", *["grad_start"] * call.has_state)
    results = on_each_platform(partial(_follow, "plan_backward", call, names), given)
    gradients = {name: results.get(f"grad_{name}") for name in arrays}
    gradients["u"] = results["grad_u_partial"].astype(call.u_dtype)
    if call.has_state:
        # Each sequence's first state is a linear function of `initial_state`.
        by_state = jax.linear_transpose(
            lambda states: _first_states(call, {**arrays, "initial_state": states}), arrays["initial_state"]
        )
        (gradients["initial_state"],) = by_state(results["grad_start"])
    return (gradients,)


_wkv.defvjp(lambda call, arrays: (_wkv(call, arrays), arrays), _backward)


def _follow(planner: str, call: Call, wanted: tuple[str, ...], platform: str, arrays: Arrays) -> Arrays:
    """Launch the kernels of a pass, and return the `wanted` ones of the arrays that they write."""
    if call.has_map and platform == "cpu":
        # Only the CUDA kernels check an index themselves.
        call, arrays = call._replace(has_map=False), {**arrays, "initial_state": _first_states(call, arrays)}
    kernels = kernels_for(WKV, platform)
    plan = getattr(kernels.schedule, planner)(call, kernels.cores)
    specs = {**plan.created, **plan.absent}
    # The kernels take 64-bit indices, which JAX narrows unless it is told not to.
    with jax.enable_x64(True):
        arrays = {**arrays, **{name: jnp.zeros(shape, dtype) for name, (shape, dtype) in plan.absent.items()}}
        arrays["state_map"] = arrays["state_map"].astype("int64")
        for constants, rows, reads, writes in plan.launches:
            inputs, outputs = [arrays[name] for name in rows + reads], [specs[name] for name in writes]
            arrays.update(zip(writes, launch(WKV, platform, constants, inputs, outputs), strict=True))
    # Platforms differ in their partial sums, but must agree in what they return.
    return {name: arrays[name].sum((0, 1)) if name == "grad_u_partial" else arrays[name] for name in wanted}


def _first_states(call: Call, arrays: Arrays) -> Array:
    shape = call.states(True).shape
    if not call.has_state:
        return jnp.zeros(shape, "float32")
    if not call.has_map:
        return jnp.broadcast_to(arrays["initial_state"], shape)
    return arrays["initial_state"].at[arrays["state_map"]].get(mode="fill", wrap_negative_indices=False)
