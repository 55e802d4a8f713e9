"""The bodies of `test_jax.py`. Inputs and oracles are those of the PyTorch tests, on the CPU."""

import os
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from asv_bench.reference import mhc as mhc_reference
from asv_bench.reference import rwkv6 as wkv_reference
from tests.framework.accuracy import assert_close
from tests.ops import rwkv6_cases
from tests.ops.test_mhc import random_inputs as mix_inputs
from tile_ops.jax import mhc_stream_mix, rwkv6_wkv


def run(name, platform, seed, *arguments):
    # Otherwise JAX takes most of the card from the other tests.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    with jax.default_device(jax.devices(platform)[0]):
        globals()[name](*arguments)


def to_jax(tensor):
    return None if tensor is None else jnp.asarray(tensor.double().numpy(), str(tensor.dtype).removeprefix("torch."))


def to_torch(array):
    assert array.device == jax.config.jax_default_device
    return torch.from_numpy(np.array(array, np.float32)).to(getattr(torch, array.dtype.name))


def assert_equal(actual, expected):
    jax.tree.map(partial(np.testing.assert_array_equal, strict=True), actual, expected)


def value_and_gradients(function, grads, *inputs):
    """By `jax.grad`, of a loss whose gradients by the outputs are `grads`."""

    def loss(*inputs):
        outputs = jax.tree.leaves(function(*inputs))
        return sum(
            (output.astype("float32") * grad).sum() for output, grad in zip(outputs, grads, strict=True)
        ), outputs

    gradients, outputs = jax.grad(loss, range(len(inputs)), has_aux=True)(*inputs)
    return *outputs, *gradients


def stream_mix(leading, hidden):
    grad_out, x, mix = tensors = mix_inputs(leading, hidden=hidden)
    expected = mhc_reference.stream_mix(x, mix), *mhc_reference.stream_mix_bwd(*tensors)
    function = partial(value_and_gradients, mhc_stream_mix)
    for call in (function, jax.jit(function)):
        results = call([to_jax(grad_out)], to_jax(x), to_jax(mix))
        assert [result.dtype.name for result in results] == ["bfloat16", "bfloat16", "float32"]
        for result, wanted in zip(results, expected, strict=True):
            assert_close(to_torch(result), wanted)


def stream_mix_under_vmap():
    grad_out, x, mix = map(to_jax, mix_inputs((2, 3)))
    function = partial(value_and_gradients, mhc_stream_mix)
    mapped = jax.jit(jax.vmap(function, (0, 0, None)))
    assert_equal(mapped([grad_out], x, mix[0]), function([grad_out], x, jnp.stack([mix[0]] * 2)))
    assert_equal(value_and_gradients(jax.vmap(mhc_stream_mix), [grad_out], x, mix), function([grad_out], x, mix))
    assert "while" not in mapped.lower([grad_out], x, mix[0]).as_text()


def wkv(dtype, head_size, batch, length, states, state_map):
    dtype = getattr(torch, dtype)
    inputs = rwkv6_cases.random_inputs(batch, length, dtype=dtype, head_size=head_size)
    has_state = states is not None
    initial_state = rwkv6_cases.random_states(states, head_size=head_size) if has_state else None
    state_map = None if state_map is None else torch.tensor(state_map, dtype=torch.int32)
    grad_out = torch.randn_like(inputs[0])
    grad_state = rwkv6_cases.random_states(batch, head_size=head_size) if has_state else None
    start = {"initial_state": initial_state, "state_map": state_map}
    expected = [
        *wkv_reference.wkv(*inputs, head_size, **start)[: 1 + has_state],
        *wkv_reference.wkv_bwd(grad_out, *inputs, head_size, **start, grad_state=grad_state),
    ]

    @jax.jit
    def function(indices, grads, *arrays):
        def call(*arrays):
            return rwkv6_wkv(*arrays[:5], head_size, initial_state=arrays[5], state_map=indices, return_state=has_state)

        return value_and_gradients(call, grads, *arrays)

    grads = [to_jax(grad) for grad in (grad_out, grad_state) if grad is not None]
    results = function(to_jax(state_map), grads, *map(to_jax, (*inputs, initial_state)))
    results = [None if result is None else to_torch(result) for result in results]
    assert results[0].dtype is (torch.float32 if dtype is torch.float16 else dtype)
    assert {result.dtype for result in results[-6:-1]} == {dtype}
    rwkv6_cases.assert_all_close(results, expected, dtype)


def wkv_inputs(batch, length):
    inputs = (*rwkv6_cases.random_inputs(batch, length, dtype=torch.bfloat16), rwkv6_cases.random_states(2))
    return [to_jax(tensor) for tensor in inputs]


def wkv_under_transforms():
    inputs = wkv_inputs(3, 8)
    indices, grad_out = jnp.array([1, 1, 0]), to_jax(torch.randn(inputs[0].shape).bfloat16())

    def whole(r, k, v, w, u, states, indices=indices):
        return rwkv6_wkv(r, k, v, w, u, initial_state=states, state_map=indices)

    def decoded(r, k, v, w, u, states):
        def step(state, token):
            return rwkv6_wkv(*(row[:, None] for row in token), u, initial_state=state, return_state=True)[::-1]

        return jax.lax.scan(step, states[indices], [row.swapaxes(0, 1) for row in (r, k, v, w)])[1][:, :, 0].swapaxes(
            0, 1
        )

    def mapped(*inputs):
        return jax.vmap(whole, (0, 0, 0, 0, None, None, 0))(*inputs, indices)

    expected = value_and_gradients(whole, [grad_out], *inputs)
    for function in (decoded, mapped, jax.checkpoint(whole)):
        results = jax.jit(partial(value_and_gradients, function))([grad_out], *inputs)
        for result, wanted in zip(results, expected, strict=True):
            assert_close(to_torch(result), to_torch(wanted).double(), 1e-2)


def bad_index():
    *inputs, states = wkv_inputs(3, 5)

    def call(indices):
        return rwkv6_wkv(*inputs, initial_state=states, state_map=indices)

    for index in (2, -1):
        indices = jnp.array([1, index, 0])
        with pytest.raises(ValueError, match=f"must index the 2 states of initial_state, got {index} for sequence 1"):
            call(indices)
        output = jax.jit(call)(indices)
        assert jnp.isnan(output[1]).all()
        assert_equal(output[::2], call(indices.at[1].set(0))[::2])


def no_copies():
    """A copy of an input or an output would need temporary memory of its size."""
    _, x, mix = map(to_jax, mix_inputs((2, 64)))
    *inputs, states = wkv_inputs(2, 64)
    calls = [
        (mhc_stream_mix, (x, mix)),
        (lambda *inputs: rwkv6_wkv(*inputs[:5], initial_state=inputs[5]), (*inputs, states)),
    ]
    for function, arrays in calls:
        compiled = jax.jit(function).lower(*arrays).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < arrays[0].nbytes // 8
        assert len(re.findall('custom_call_target="tile_ops_', compiled.as_text())) == 1
    assert not torch.cuda.is_initialized()


def bad_arguments():
    _, x, mix = map(to_jax, mix_inputs((3,)))
    *inputs, states = wkv_inputs(3, 5)
    for call, error, message in [
        (
            lambda: mhc_stream_mix(mix_inputs((3,))[1], mix),
            TypeError,
            "x must be a JAX or NumPy array, got torch.Tensor",
        ),
        (lambda: mhc_stream_mix(x.astype("float32"), mix), TypeError, "x must have dtype bfloat16, got float32"),
        (lambda: mhc_stream_mix(x, np.array(["a"])), TypeError, "mix must hold floats or integers"),
        (lambda: jax.jit(mhc_stream_mix)(x, mix[0]), ValueError, r"mix must have shape \(3, 4, 4\), got \(4, 4\)"),
        (lambda: rwkv6_wkv(*inputs, 48), ValueError, "head_size must be one of"),
        (lambda: rwkv6_wkv(*inputs, return_state=1), TypeError, "return_state must be a bool, got int"),
        (lambda: rwkv6_wkv(*inputs[:4], inputs[4][1:]), ValueError, "u must have 192 elements"),
        (lambda: rwkv6_wkv(*inputs, initial_state=states), ValueError, "or pass a state_map"),
    ]:
        with pytest.raises(error, match=message):
            call()
