"""Makes a kernel a step of an XLA program. It reads and writes XLA's own buffers, on XLA's stream."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax_tvm_ffi
import torch
from jax import Array, ShapeDtypeStruct

from tile_ops.runtime import cuda
from tile_ops.runtime.backend import Launch
from tile_ops.runtime.operator import DeviceKernels, Operator

Constants = tuple[int | str, ...]


def on_each_platform(function: Callable[..., Any], *arrays: Any) -> Any:
    """Trace `function(platform, *arrays)` for each platform: JAX says only later where a computation runs."""
    platforms = ("cpu", "cuda") if jax.default_backend() == "gpu" else ("cpu",)
    branches: dict[str, Any] = {platform: functools.partial(function, platform) for platform in platforms}
    return jax.lax.platform_dependent(*arrays, **branches)


def launch(
    operator: Operator,
    platform: str,
    constants: Constants,
    inputs: Sequence[Array],
    outputs: Sequence[tuple[tuple[int, ...], Any]],
) -> Sequence[Array]:
    """The kernel's arguments are the inputs, then the outputs, each of which is given as a shape and a dtype."""
    results = [ShapeDtypeStruct(*output) for output in outputs]  # type: ignore[no-untyped-call]
    return jax.ffi.ffi_call(_register(operator, platform, constants), results, vmap_method="sequential")(*inputs)


@functools.cache
def kernels_for(operator: Operator, platform: str) -> DeviceKernels:
    device = torch.device(platform)
    return operator.on(device) if platform == "cpu" else operator.through(_CudaOfJax(), device)


@functools.cache
def _register(operator: Operator, platform: str, constants: Constants) -> str:
    name = "_".join(map(str, ("tile_ops", operator.name, *constants)))
    kernel = kernels_for(operator, platform).specialize(*constants)
    jax_tvm_ffi.register_ffi_target(name, kernel.launch, platform="gpu" if platform == "cuda" else platform)
    return name


class _CudaOfJax:
    """The CUDA backend, but it asks JAX about the card, so that torch opens no context there."""

    __name__ = cuda.__name__
    compiler, build = staticmethod(cuda.compiler), staticmethod(cuda.build)

    def target(self, device: torch.device) -> str:
        card = jax.local_devices()[0]
        major, minor = map(int, card.compute_capability.split("."))
        return cuda.target_for(str(card), major, minor)

    def cores(self, device: torch.device) -> int:
        return int(jax.local_devices()[0].core_count)

    def load(self, folder: Path, device: torch.device) -> Launch:
        return cuda.load_entry(folder)
