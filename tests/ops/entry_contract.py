"""What every entry that a model calls must do. A test file lists it for its own entry:

    @pytest.mark.parametrize("check", CHECKS)
    def test_a_model_can_call_it(device, check):
        check(ENTRY, device)

The checks compare the entry with its own plain call on dense tensors. That call is held to the oracle elsewhere.
"""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.framework.accuracy import assert_close


@dataclass(frozen=True)
class EntryCase:
    # `call(**tensors)` returns a tensor, or a tuple of them.
    call: Callable
    # `inputs(leading, device)` maps names to new, dense tensors in the dtypes that autocast to bf16 would give them.
    inputs: Callable
    # The tensors that have the leading axes, as the outputs do.
    batched: tuple[str, ...]
    # Those that are read in place on CUDA when they are one of the pieces of `chunk(4, -1)`.
    strided: tuple[str, ...]
    no_gradient: tuple[str, ...] = ()
    # Those that may have any float dtype, if they all have the same.
    alike: tuple[str, ...] = ()
    # Between two calls that may add in another order.
    tolerance: float = 1e-2

    def differentiable(self, tensors):
        return [name for name, tensor in tensors.items() if tensor.is_floating_point() and name not in self.no_gradient]


def results(case, tensors, call=None):
    """The outputs, then the gradients. These depend on the outputs, so that no seed has to match between calls."""
    leaves = {name: tensors[name].detach().requires_grad_() for name in case.differentiable(tensors)}
    outputs = tree_leaves((call or case.call)(**{**tensors, **leaves}))
    return [*outputs, *torch.autograd.grad(_loss(outputs), list(leaves.values()))]


def _loss(outputs):
    return sum(output.float().square().sum() for output in tree_leaves(outputs))


def _assert_same(actual, expected, tolerance=0.0):
    for ours, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert ours.dtype == wanted.dtype
        assert_close(ours.detach(), wanted.detach().cpu().double(), tolerance)


def _chunked(tensor):
    return torch.cat([torch.ones_like(tensor), tensor] * 2, -1).chunk(4, -1)[1]


def _misaligned(tensor):
    return tensor.new_zeros(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)


def _rows_misaligned(tensor):
    return torch.cat([tensor, tensor[..., :1]], -1)[..., :-1]


def _reversed_axes(tensor):
    axes = list(reversed(range(tensor.ndim)))
    return tensor.permute(axes).contiguous().permute(axes)


def _first_axes_swapped(tensor):
    return tensor.transpose(0, 1).contiguous().transpose(0, 1) if tensor.ndim > 1 else tensor


class _Calls(TorchDispatchMode):
    """Lists the calls of our own operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "tile_ops":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


def leading_axes(case, device):
    for leading in ((2, 3), (), (2, 0)):
        tensors = case.inputs(leading, device)
        flat = {name: tensors[name][None].flatten(0, len(leading)) for name in case.batched}
        actual, expected = results(case, tensors), results(case, {**tensors, **flat})
        assert actual[0].shape == (*leading, *expected[0].shape[1:])
        _assert_same(actual, [wanted.view_as(ours) for ours, wanted in zip(actual, expected, strict=True)])


def views(case, device):
    tensors = case.inputs((2, 3), device)
    expected = results(case, tensors)
    for layout in (_chunked, _misaligned, _rows_misaligned, _reversed_axes, _first_axes_swapped):
        laid_out = {name: layout(tensor) for name, tensor in tensors.items()}
        _assert_same(results(case, laid_out), expected, case.tolerance)
        outputs = tree_leaves(case.call(**laid_out))
        _assert_same(outputs, expected[: len(outputs)], case.tolerance)
        assert all(output.is_contiguous() for output in outputs)
    # The last token of one sequence, as decoding takes it.
    last = {name: _chunked(tensors[name])[:1, -1] for name in case.batched}
    expected = results(case, {**tensors, **{name: tensor.clone() for name, tensor in last.items()}})
    _assert_same(results(case, {**tensors, **last}), expected, case.tolerance)
    first = case.batched[0]
    repeated = tensors[first][:1, :1].expand_as(tensors[first])
    expected = results(case, {**tensors, first: repeated.contiguous()})
    _assert_same(results(case, {**tensors, first: repeated}), expected, case.tolerance)


def strided_rows_are_not_copied(case, device):
    if device.type != "cuda":
        pytest.skip("no tensor is promised to be read in place here")

    def allocations(tensors):
        results(case, tensors)
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        results(case, tensors)
        return torch.cuda.memory_stats()["allocation.all.allocated"] - before

    tensors = case.inputs((2, 3), device)
    assert allocations({**tensors, **{name: _chunked(tensors[name]) for name in case.strided}}) == allocations(tensors)


def outputs_can_be_written_in_place(case, device):
    tensors = case.inputs((2, 3), device)
    in_place = results(case, tensors, lambda **given: [output.neg_() for output in tree_leaves(case.call(**given))])
    _assert_same(in_place, results(case, tensors, lambda **given: [-out for out in tree_leaves(case.call(**given))]))


def autocast(case, device):
    tensors = case.inputs((3,), device)
    names = case.differentiable(tensors)
    wide = {**tensors, **{name: tensors[name].float() for name in names if name not in case.alike[:1]}}
    expected = results(case, tensors)
    outputs = expected[: -len(names)]
    grads = [grad.to(wide[name].dtype) for name, grad in zip(names, expected[-len(names) :], strict=True)]
    with torch.autocast(device.type, torch.bfloat16):
        _assert_same(results(case, wide), [*outputs, *grads])
        _assert_same(case.call(**wide), outputs, case.tolerance)
    for dtype in (torch.bfloat16, torch.float16):
        narrow = {**tensors, **{name: tensors[name].to(dtype) for name in names}}
        with torch.autocast(device.type, dtype):
            assert {grad.dtype for grad in results(case, narrow)[-len(names) :]} == {dtype}


def autocast_changes_no_valid_call(case, device):
    tensors = case.inputs((3,), device)
    tensors |= {name: tensors[name].float() for name in case.alike}
    expected = case.call(**tensors), results(case, tensors)
    with torch.autocast(device.type, torch.bfloat16):
        _assert_same((case.call(**tensors), results(case, tensors)), expected)


def meta_tensors(case, device):
    tensors = case.inputs((2, 3), device)
    meta = {name: tensor.to("meta") for name, tensor in tensors.items()}
    expected = [(result.shape, result.dtype, "meta") for result in results(case, tensors)]
    assert [(result.shape, result.dtype, result.device.type) for result in results(case, meta)] == expected
    assert tree_leaves(case.call(**meta))[0].shape == expected[0][0]
    last = case.differentiable(tensors)[-1]
    with pytest.raises(ValueError, match=last):
        case.call(**{**meta, last: meta[last][1:][..., 1:]})


def compiles_to_one_graph(case, device):
    torch.compiler.reset()
    compiled = torch.compile(case.call, fullgraph=True, dynamic=True, backend="aot_eager")
    # Sizes that no other axis has: the tracer takes equal ones for the same.
    for leading, stance in (((11,), "default"), ((13,), "fail_on_recompile")):
        tensors = case.inputs(leading, device)
        with torch.compiler.set_stance(stance):
            _assert_same(results(case, tensors, compiled), results(case, tensors))
    with torch.no_grad():
        _assert_same(compiled(**tensors), case.call(**tensors))


def exports(case, device):
    class Model(torch.nn.Module):
        def forward(self, tensors):
            return case.call(**tensors)

    example, tensors = case.inputs((11,), device), case.inputs((13,), device)
    sizes = {name: {0: torch.export.Dim.DYNAMIC} if name in case.batched else None for name in example}
    for strict in (False, True):
        exported = torch.export.export(Model(), (example,), dynamic_shapes=(sizes,), strict=strict).module()
        _assert_same(results(case, tensors, lambda module=exported, **given: module(given)), results(case, tensors))


def _gradient_function(case, names):
    def gradients(tensors):
        loss = torch.func.grad(lambda chosen: _loss(case.call(**{**tensors, **chosen})))
        return loss({name: tensors[name] for name in names})

    return gradients


def func_grad(case, device):
    tensors = case.inputs((3,), device)
    names = case.differentiable(tensors)
    gradients, expected = _gradient_function(case, names), results(case, tensors)[-len(names) :]
    _assert_same(gradients(tensors), expected)
    torch.compiler.reset()
    _assert_same(torch.compile(gradients, fullgraph=True, backend="aot_eager")(tensors), expected, case.tolerance)


def other_derivatives_are_refused(case, device):
    """They would otherwise be zero in silence."""
    tensors = case.inputs((3,), device)
    name = case.differentiable(tensors)[0]
    gradient = _gradient_function(case, [name])
    with pytest.raises(NotImplementedError, match="differentiable once"):
        torch.func.grad(lambda tensor: _loss(gradient({**tensors, name: tensor})))(tensors[name])
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(lambda tensor: case.call(**{**tensors, name: tensor}), (tensors[name],), (tensors[name],))


def vmap(case, device):
    items = [case.inputs((3,), device) for _ in range(2)]
    gradients = _gradient_function(case, case.differentiable(items[0]))
    for mapped in (case.batched, case.batched[:1], tuple(items[0])):
        # The mapped axis is not the first.
        tensors = {**items[0], **{name: torch.stack([item[name] for item in items], 1) for name in mapped}}
        axes = ({name: 1 if name in mapped else None for name in tensors},)

        def looped(function, given, mapped=mapped):
            each = [tree_leaves(function({**given, **{name: given[name][:, i] for name in mapped}})) for i in (0, 1)]
            return [torch.stack(pair) for pair in zip(*each, strict=True)]

        def call(given):
            return case.call(**given)

        actual = results(case, tensors, lambda axes=axes, **given: torch.vmap(call, axes)(given))
        _assert_same(actual, results(case, tensors, lambda **given: looped(call, given)), case.tolerance)
        _assert_same(torch.vmap(gradients, axes)(tensors), looped(gradients, tensors), case.tolerance)
        none = {**tensors, **{name: tensors[name][:, :0] for name in mapped}}
        assert tree_leaves(torch.vmap(call, axes)(none))[0].shape == (0, *actual[0].shape[1:])


def opcheck(case, device):
    tensors = case.inputs((2, 3), device)
    with _Calls() as seen:
        results(case, {**tensors, case.batched[0]: _first_axes_swapped(tensors[case.batched[0]])})
    (forward, arguments), *_, (backward, backward_arguments) = seen.calls
    arguments = tree_map_only(torch.Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), arguments)
    torch.library.opcheck(forward, arguments)
    torch.library.opcheck(backward, tree_map_only(torch.Tensor, torch.Tensor.detach, backward_arguments))


CHECKS = [
    leading_axes,
    views,
    pytest.param(strided_rows_are_not_copied, marks=pytest.mark.devices("cuda")),
    outputs_can_be_written_in_place,
    autocast,
    autocast_changes_no_valid_call,
    meta_tensors,
    func_grad,
    other_derivatives_are_refused,
    vmap,
    *(pytest.param(check, marks=pytest.mark.level(1)) for check in (compiles_to_one_graph, exports, opcheck)),
]
