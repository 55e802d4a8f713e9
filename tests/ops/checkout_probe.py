"""Imports `tile_ops`, forks, runs one kernel in the child, and prints what happened as a last line of JSON."""

import json
import os
import sys
import threading
from pathlib import Path

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

import torch

import tile_ops
from tile_ops.runtime import cpu

after_import = {
    "cuda": torch.cuda.is_initialized(),
    "python_threads": threading.active_count(),
    "cache_entries": len(list(Path(os.environ["TILELANG_CACHE_DIR"]).glob("tile_ops/*"))),
    "perf_history": "perf_history" in sys.modules,
}
if child := os.fork():
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

builds = []
build = cpu.build
cpu.build = lambda *arguments: builds.append(arguments) or build(*arguments)
ones = torch.ones(4, 64, dtype=torch.bfloat16)
with tile_ops.capture_kernel_sources() as sources:
    tile_ops.engram_fused_weight(ones, ones)
    product = tile_ops.engram_fused_weight(2 * ones, 3 * ones)
report = {
    "imported_from": tile_ops.__file__,
    "after_import": after_import,
    "builds": len(builds),
    "source": sources[0],
    "product": product.mean().item(),
}
print(json.dumps(report))
