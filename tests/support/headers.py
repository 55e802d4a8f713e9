"""Reading TileLang's header is most of what g++ does for a CPU kernel. The library comes out the same without."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tile_ops.runtime import cpu

_FOLDER, _HEADER = "tl_templates/cpp", "common.h"
_ORIGINAL = cpu.TILELANG_TEMPLATE_PATH


@functools.cache
def _precompiled():
    """A folder of the CPU's templates, which lasts as long as this process."""
    templates = tempfile.TemporaryDirectory(prefix="templates-")
    header = shutil.copytree(Path(_ORIGINAL, _FOLDER), Path(templates.name, _FOLDER)) / _HEADER
    flags = [*cpu.BUILD_FLAGS, *cpu.OPTIMIZATION_FLAGS, "-w", "-c", "-x", "c++-header"]
    subprocess.run([cpu.compiler(), *flags, header, "-o", f"{header}.gch"], check=True)
    return templates


def variables():
    """For a process that builds CPU kernels only."""
    return {"TL_TEMPLATE_PATH": _precompiled().name}


@pytest.fixture(scope="module", autouse=True)
def precompiled_header():
    """For the modules that import this. The header is compiled with the first kernel, so never if all are cached."""
    build = cpu.build

    def build_with_header(*arguments):
        patch.setattr(cpu, "TILELANG_TEMPLATE_PATH", _precompiled().name)
        return build(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "build", build_with_header)
        yield
