"""The CPU backend: TileLang generates C++, the host's compiler builds it, and ctypes calls it."""

import ctypes
import functools
import json
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

import tilelang
import torch
from tilelang import tvm
from tilelang.env import TILELANG_TEMPLATE_PATH

from tile_ops.runtime.backend import Launch, PassConfigs

# The last three let sums vectorise. Unlike -ffast-math, they keep NaN, infinities and denormals.
OPTIMIZATION_FLAGS = ("-O3", "-march=native", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math")
# TileLang reinterprets bits through pointer casts. OpenMP is torch's, so `torch.set_num_threads` applies.
BUILD_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-fopenmp")
PASS_CONFIGS = {"tl.cpu_parallel": True, "tl.disable_safe_memory_legalize": True, "tirx.disable_vectorize": True}
C_TYPES: dict[str, Any] = {
    "handle": ctypes.c_void_p,
    "float32": ctypes.c_float,
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
}
CPU_INFO = Path("/proc/cpuinfo")
CPU_MODEL_FIELDS = ("vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features")


@functools.cache
def target(device: torch.device) -> str:
    """Describe what `-march=native` sees."""
    if not CPU_INFO.exists():
        return f"{platform.machine()} on {platform.node()}"
    description = [platform.machine()]
    with CPU_INFO.open() as lines:
        for line in lines:
            if not line.strip():
                break
            if line.startswith(CPU_MODEL_FIELDS):
                description.append(line.strip())
    return "\n".join(description)


def cores(device: torch.device) -> int:
    return os.cpu_count() or 1


def compiler() -> str:
    return os.environ.get("CXX") or "g++"


def build(program: Any, target: str, folder: Path, pass_configs: PassConfigs | None = None) -> str:
    configs = {**PASS_CONFIGS, **(pass_configs or {})}
    with tvm.transform.PassContext(opt_level=3, config=configs), tvm.target.Target("c") as c_target:
        lowered = tilelang.lower(program, target=c_target)
    source: str = lowered.kernel_source
    command = [compiler(), *BUILD_FLAGS, *OPTIMIZATION_FLAGS, f"-I{TILELANG_TEMPLATE_PATH}", "-x", "c++", "-"]
    result = subprocess.run([*command, "-o", folder / "kernel.so"], input=source, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{compiler()} could not compile {program.attrs['global_symbol']}:\n{result.stderr}")
    (function,) = lowered.device_mod.functions.values()
    (folder / "signature.json").write_text(json.dumps(_signature(program, function)))
    return source


def load(folder: Path, device: torch.device) -> Launch:
    signature = json.loads((folder / "signature.json").read_text())
    function = ctypes.CDLL(str(folder / "kernel.so"))[signature["symbol"]]
    parameters = signature["parameters"]
    function.argtypes = [C_TYPES[dtype] for dtype, *_ in parameters]

    def launch(*args: Any) -> None:
        function(*[_c_value(args[index], part, axis) for _, index, part, axis in parameters])

    return launch


def _c_value(argument: Any, part: str, axis: int) -> Any:
    if part == "address":
        return argument.data_ptr()
    if part == "size":
        return argument.shape[axis]
    return argument.stride(axis) if part == "stride" else argument


def _signature(program: Any, function: Any) -> dict[str, Any]:
    """Say where each C parameter comes from: lowering reorders arguments, drops unused ones and adds dynamic sizes."""
    origins: dict[str, tuple[int, str, int]] = {}
    for index, parameter in enumerate(program.params):
        buffer = program.buffer_map.get(parameter)
        if buffer is None:
            origins[parameter.name] = (index, "value", 0)
            continue
        origins[buffer.data.name] = (index, "address", 0)
        for part, numbers in (("size", buffer.shape), ("stride", buffer.strides)):
            for axis, number in enumerate(numbers):
                if isinstance(number, tvm.tirx.Var):
                    origins.setdefault(number.name, (index, part, axis))
    return {
        "symbol": str(function.attrs["global_symbol"]),
        "parameters": [(str(parameter.dtype), *origins[parameter.name]) for parameter in function.params],
    }
