"""Records an entry's passes for autograd.

`torch.library.register_autograd` does not work under `torch.func.grad`, and `torch.autograd.Function` neither survives
`torch.export` nor sees through `vmap`. So this does what PyTorch's own operators do: at the dispatcher's autograd key
it records one level of differentiation, and leaves the levels below to the dispatcher.
"""

from typing import Any

import torch
from torch import Tensor
from torch._C import _any_requires_grad, _AutoDispatchBelowADInplaceOrView
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from tile_ops.entry.definition import Definition, Pass


def record_forward(definition: Definition, forward: Pass, backward: Pass, *arguments_and_save: Any) -> list[Tensor]:
    """Whether to save is decided here: above `vmap` a tensor does not show that it requires a gradient."""
    *arguments, save = arguments_and_save
    if not _is_differentiated(definition, arguments):
        return _below_autograd(forward, *arguments, save)
    results = _apply(TileOps, definition, forward, backward, *arguments)
    return results if save else results[: definition.outputs]


def record_backward(
    definition: Definition, backward: Pass, grads: list[Tensor | None], saved: list[Tensor], *arguments: Any
) -> list[Tensor]:
    if not _is_differentiated(definition, [*grads, *arguments]):
        return _below_autograd(backward, grads, saved, *arguments)
    return _apply(TileOpsGradient, definition.name, backward, (grads, saved, *arguments), *grads, *arguments)


class TileOps(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, definition: Definition, forward: Pass, backward: Pass, *arguments: Any) -> Any:
        results = _in_lower_levels(forward, *arguments, True)
        saved = results[definition.outputs :]
        ctx.definition, ctx.backward_pass = definition, backward
        ctx.scalars = [None if isinstance(argument, Tensor) else argument for argument in arguments]
        ctx.save_for_backward(*(arguments[index] for index in definition.tensors.values()), *saved)
        ctx.mark_non_differentiable(*saved)
        # Otherwise autograd launches a kernel to zero a gradient for each saved tensor.
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        definition: Definition = ctx.definition
        arguments, tensors, grads = list(ctx.scalars), ctx.saved_tensors, grads[: definition.outputs]
        gradients: list[Tensor | None] = [None] * len(arguments)
        if any(grad is not None for grad in grads):
            for index, tensor in zip(definition.tensors.values(), tensors, strict=False):
                arguments[index] = tensor
            results = ctx.backward_pass(grads, tensors[len(definition.tensors) :], *arguments)
            for index, gradient in zip(definition.differentiable(arguments), results, strict=True):
                gradients[index] = gradient
        return None, None, None, *gradients


class TileOpsGradient(_SingleLevelFunction):
    """Refuses a second derivative when it is taken, which would otherwise be zero in silence."""

    @staticmethod
    def forward(ctx: Any, name: str, backward: Pass, arguments: tuple[Any, ...], *inputs: Any) -> Any:
        ctx.operator_name = name
        ctx.inputs = [(value.shape, value.dtype) if isinstance(value, Tensor) else None for value in inputs]
        return _in_lower_levels(backward, *arguments)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        # It must depend on every gradient, or the compiler may move it to the forward.
        refusal = _refuse(sum(grad.detach().sum() for grad in grads), ctx.operator_name)
        inputs = zip(ctx.inputs, ctx.needs_input_grad[3:], strict=True)
        return None, None, None, *(refusal.to(like[1]).expand(like[0]) if needed else None for like, needed in inputs)


# An operator, because `torch.compile` traces the backward of `torch.func.grad` even if it is never run.
@torch.library.custom_op("tile_ops::second_derivative", mutates_args=())
def _refuse(grad: Tensor, name: str) -> Tensor:
    raise NotImplementedError(f"{name} is differentiable once: it has no second derivative")


_refuse.register_fake(lambda grad, name: grad.new_empty(()))


def _is_differentiated(definition: Definition, arguments: list[Any]) -> bool:
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(argument).tangent is not None  # type: ignore[no-untyped-call]
        for argument in arguments
        if isinstance(argument, Tensor)
    ):
        raise NotImplementedError(f"{definition.name} has no forward-mode derivative; use reverse mode")
    return torch.is_grad_enabled() and _any_requires_grad(*arguments)


def _apply(function: Any, *arguments: Any) -> list[Tensor]:
    with enable_single_level_autograd_function():
        return list(function.apply(*arguments))


def _in_lower_levels(operator: Pass, *arguments: Any) -> tuple[Tensor, ...]:
    """Autograd turns recording off around `forward`, but an enclosing transform must still see the call."""
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
        return tuple(_below_autograd(operator, *arguments))


def _below_autograd(operator: Pass, *arguments: Any) -> list[Tensor]:
    """A view that a pass takes is not tracked either, so that a model may write to the outputs in place."""
    with _AutoDispatchBelowADInplaceOrView():
        return operator(*arguments)
