import functools
import subprocess
from pathlib import Path

import pytest
import torch

from tile_ops.runtime import cpu

KERNEL_HEADER = "tl_templates/cpp/common.h"


@pytest.fixture(scope="session", autouse=True)
def precompiled_header(tmp_path_factory):
    """Reading TileLang's header is most of what g++ does for a CPU kernel. The library comes out the same without."""
    folder, build = tmp_path_factory.mktemp("headers"), cpu.build

    @functools.cache
    def precompile():
        target = folder / f"{KERNEL_HEADER}.gch"
        target.parent.mkdir(parents=True)
        header = Path(cpu.TILELANG_TEMPLATE_PATH, KERNEL_HEADER)
        flags = [*cpu.BUILD_FLAGS, *cpu.OPTIMIZATION_FLAGS, "-w", "-c", "-x", "c++-header"]
        subprocess.run([cpu.compiler(), *flags, header, "-o", target], check=True)

    def build_with_header(*arguments):
        precompile()
        return build(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "BUILD_FLAGS", (*cpu.BUILD_FLAGS, f"-I{folder}"))
        patch.setattr(cpu, "build", build_with_header)
        yield


@pytest.fixture(autouse=True)
def on_one_thread():
    """Other tests fork this process, and a child hangs if its parent has started OpenMP threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
