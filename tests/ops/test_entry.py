"""What `Entry` does for every operator, tried on one. `entry_contract.py` has what each operator must get right."""

import gc
import io
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import tile_ops
from tests.framework.accuracy import assert_close
from tests.ops.engram_cases import HIDDEN, random_inputs

pytestmark = pytest.mark.level(1)


def saved_and_loaded(layer, *inputs):
    """Exported for inference, and then trained."""
    file = io.BytesIO()
    with torch.no_grad():
        torch.export.save(torch.export.export(layer, inputs), file)
    file.seek(0)
    return torch.export.load(file).module()(*inputs)


def traced(layer, x, kv):
    with torch.no_grad():
        module = torch.jit.trace(layer, (torch.zeros_like(x), kv), check_trace=False)
    return module(x, kv)


def checkpointed(layer, *inputs):
    return checkpoint(layer, *inputs, use_reentrant=False)


def mapped_and_compiled(layer, *inputs):
    torch.compiler.reset()
    return torch.compile(torch.vmap(layer), fullgraph=True, backend="aot_eager")(*inputs)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("through", [saved_and_loaded, traced, checkpointed, mapped_and_compiled])
def test_a_layer_gives_the_same_result_and_gradient(through):
    layer, (x, kv, *_, grad_out) = tile_ops.nn.EngramGate(HIDDEN), random_inputs(3)
    outputs = layer(x.requires_grad_(), kv), through(layer, x, kv)
    assert torch.equal(*outputs)
    assert torch.equal(*(torch.autograd.grad(output, x, grad_out)[0] for output in outputs))


def test_compiled_gradients_for_each_sample_refuse_a_second_derivative_only_when_it_is_taken():
    layer, (x, kv, *_) = tile_ops.nn.EngramGate(HIDDEN), random_inputs(3)
    parameters = dict(layer.named_parameters())

    def loss(parameters, *inputs):
        return torch.func.functional_call(layer, parameters, inputs).float().square().sum()

    torch.compiler.reset()
    for_each = torch.compile(torch.vmap(torch.func.grad(loss), (None, 0, 0)), fullgraph=True, backend="aot_eager")
    gradients = for_each(parameters, x, kv)["weight_embed"]
    (expected,) = torch.autograd.grad(loss(parameters, x[1], kv[1]), layer.weight_embed)
    assert_close(gradients[1], expected.double())
    with pytest.raises(NotImplementedError, match="engram_gate is differentiable once"):
        gradients.sum().backward()


def test_saved_tensors_are_freed_without_the_garbage_collector():
    x, kv, *_ = random_inputs(3)
    gc.disable()
    try:
        output, reference = tile_ops.nn.EngramGate(HIDDEN)(x, kv), weakref.ref(kv)
        del kv
        assert reference() is not None
        del output
        assert reference() is None
    finally:
        gc.enable()
