"""The CPU backend: TileLang generates C++, and the host's compiler builds it into a library with a TVM-FFI entry."""

import functools
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

import tilelang
import torch
import tvm_ffi
from tilelang import tvm
from tilelang.env import TILELANG_TEMPLATE_PATH
from tvm_ffi.libinfo import find_dlpack_include_path, find_include_path

from tile_ops.runtime.backend import Launch, PassConfigs

# The last three let sums vectorise. Unlike -ffast-math, they keep NaN, infinities and denormals.
OPTIMIZATION_FLAGS = ("-O3", "-march=native", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math")
# TileLang reinterprets bits through pointer casts. OpenMP is torch's, so `torch.set_num_threads` applies.
BUILD_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-fopenmp")
PASS_CONFIGS = {"tl.cpu_parallel": True, "tl.disable_safe_memory_legalize": True, "tirx.disable_vectorize": True}
C_TYPES = {"float32": "float", "int32": "int32_t", "int64": "int64_t"}
ENTRY_HELPERS = Path(__file__).with_suffix(".h").read_text()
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
    (function,) = lowered.device_mod.functions.values()
    includes = [f"-I{path}" for path in (TILELANG_TEMPLATE_PATH, find_include_path(), find_dlpack_include_path())]
    command = [compiler(), *BUILD_FLAGS, *OPTIMIZATION_FLAGS, *includes, "-x", "c++", "-", "-o"]
    text = source + _entry(program, function)
    result = subprocess.run([*command, folder / "kernel.so"], input=text, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{compiler()} could not compile {program.attrs['global_symbol']}:\n{result.stderr}")
    return source


def load(folder: Path, device: torch.device) -> Launch:
    function: Launch = tvm_ffi.load_module(str(folder / "kernel.so"))["launch"]
    return function


def _entry(program: Any, function: Any) -> str:
    """Map the program's arguments to the kernel's: lowering reorders them, drops some and adds dynamic sizes."""
    values: dict[str, str] = {}
    for index, parameter in enumerate(program.params):
        buffer, tensor = program.buffer_map.get(parameter), f"tensor_of(arguments[{index}])"
        if buffer is None:
            values[parameter.name] = f"number_of<{C_TYPES[str(parameter.dtype)]}>(arguments[{index}])"
            continue
        values[buffer.data.name] = f"Address{{{tensor}}}"
        for field in ("shape", "strides"):
            for axis, number in enumerate(getattr(buffer, field)):
                if isinstance(number, tvm.tirx.Var):
                    values.setdefault(number.name, f"{tensor}.{field}[{axis}]")
    arguments = ", ".join(values[parameter.name] for parameter in function.params)
    return (
        f"\n{ENTRY_HELPERS}\n"
        'extern "C" int __tvm_ffi_launch(void*, const TVMFFIAny* arguments, int32_t, TVMFFIAny*) {\n'
        f"  return {function.attrs['global_symbol']}({arguments});\n}}\n"
    )
