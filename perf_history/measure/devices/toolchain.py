"""Versions of the tools that can move a measurement."""

import functools
import platform
import re
import subprocess
from importlib import metadata

_PACKAGES = ("torch", "torch_npu", "tilelang", "triton", "numpy")


def package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def python_toolchain() -> dict[str, str]:
    versions = {"python": platform.python_version(), **{name: package_version(name) for name in _PACKAGES}}
    return {name: version for name, version in versions.items() if version}


@functools.cache
def compiler_version(program: str) -> str | None:
    try:
        banner = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(r"\d+\.\d+\.\d+", banner)
    return match[0] if match else None
