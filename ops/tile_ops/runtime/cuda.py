"""The CUDA backend: TileLang builds a library with a TVM-FFI entry, which launches on torch's current stream."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tilelang
import torch
import tvm_ffi
from tilelang.env import CUDA_HOME

from tile_ops.runtime.backend import Launch, PassConfigs

# The schedules guard their own accesses and place their own barriers.
PASS_CONFIGS = {
    "tl.disable_safe_memory_legalize": True,
    "tl.disable_thread_storage_sync": True,
    "tl.disable_warp_specialized": True,
    # Within 2 ulp and without a subroutine call. Unlike --use_fast_math, these keep denormals.
    "tl.device_compile_flags": ["--prec-div=false", "--prec-sqrt=false"],
}
# The others lack clusters, or 227 KiB of shared memory for a block.
SUPPORTED_GENERATIONS = (9, 10)


def target(device: torch.device) -> str:
    return target_for(str(device), *torch.cuda.get_device_capability(device))


def target_for(card: str, major: int, minor: int) -> str:
    if major not in SUPPORTED_GENERATIONS:
        raise NotImplementedError(
            f"tile_ops has CUDA kernels for compute capability 9.x and 10.x, but {card} has {major}.{minor}"
        )
    return f"sm_{major}{minor}a"


def cores(device: torch.device) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def compiler() -> str:
    return str(Path(CUDA_HOME, "bin", "nvcc")) if CUDA_HOME else "nvcc"


def build(program: Any, target: str, folder: Path, pass_configs: PassConfigs | None = None) -> str:
    configs = {**PASS_CONFIGS, **(pass_configs or {})}
    with _no_progress_messages():
        kernel = tilelang.JITKernel(
            program, target={"kind": "cuda", "arch": target}, execution_backend="tvm_ffi", pass_configs=configs
        )
    kernel.artifact.rt_mod.export_library(str(folder / "kernel.so"))
    (folder / "symbol.txt").write_text(str(program.attrs["global_symbol"]))
    return str(kernel.artifact.kernel_source)


def load(folder: Path, device: torch.device) -> Launch:
    function = load_entry(folder)
    if torch.cuda.device_count() == 1:
        return function

    def launch_and_restore_device(*args: object) -> None:
        # The entry makes its tensors' card current and never switches back.
        with torch.cuda.device(device):
            function(*args)

    return launch_and_restore_device


def load_entry(folder: Path) -> Launch:
    function: Launch = tvm_ffi.load_module(str(folder / "kernel.so"))[(folder / "symbol.txt").read_text()]
    return function


@contextmanager
def _no_progress_messages() -> Iterator[None]:
    """TileLang announces each compilation on stdout, which belongs to the caller."""
    logger = logging.getLogger("tilelang.jit.kernel")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
