"""Generated code is found with no hook, and only what can change its speed counts."""

import json
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import tilelang
import tilelang.language as T
import torch

from perf_history.measure.devices.cuda.launches import launch_facts
from perf_history.measure.generated import cubin
from perf_history.measure.generated.capture import captured
from perf_history.measure.generated.text import entry_names, plain_c, plain_mlir
from perf_history.measure.suites.pytest_.timing import time_call
from tests.support.headers import precompiled_header  # noqa: F401
from tile_ops import engram_fused_weight

SOURCE = """#include <a.h>
// Loads a word.
static __device__ __forceinline__ int inner(int* at) { asm("{ // kept }"); return *at; }
static __device__ int load(int* at) { return inner(at); }
template <int N>
static __device__ int only_for_unused(int* at) { return N; }
static __device__ int unused(int* at) { /* } */ return only_for_unused<1>(at); }

extern "C" __global__ void scale(int* at);
extern "C" __global__ void __launch_bounds__(128, 1) scale(int* at) {
  *at = load(at) * 0x1p+1f/*2.000000e+00*/;
}
"""
LOADS = """
#include <cuda_pipeline.h>
#define COPY(name, type) extern "C" __global__ void name(type* a, type* b) { b[threadIdx.x] = a[threadIdx.x]; }
COPY(one, char) COPY(two, short) COPY(four, int) COPY(eight, int2) COPY(sixteen, int4)
extern "C" __global__ void staged(int2* a, int2* b) {
  __shared__ int2 tile[64];
  __pipeline_memcpy_async(tile + threadIdx.x, a + threadIdx.x, 8);
  __pipeline_commit(); __pipeline_wait_prior(0); __syncthreads();
  b[threadIdx.x] = tile[63 - threadIdx.x];
}
extern "C" __global__ void local(int* a, int n) { int x[100]; for (int i = 0; i < 100; ++i) x[i] = i * n; *a = x[n]; }
"""


def hash_of(source):
    return captured(lambda: None, lambda: nullcontext([source])).kernel_hash


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("Loads a word.", "Reads\n// a word.", False),
        ("return N;", "return N + 1;", False),
        ("\nextern", "\n\n\nextern", False),
        ("return *at;", "return at[1];", True),
        ("// kept", "// in a string", True),
        ("a.h", "b.h", True),
        ("(128, 1)", "(128, 2)", True),
    ],
)
def test_comments_and_unused_helpers_are_no_change(old, new, counts):
    assert old in SOURCE
    assert (hash_of(SOURCE.replace(old, new)) != hash_of(SOURCE)) == counts


def test_what_is_kept_can_be_read():
    assert entry_names(plain := plain_c(SOURCE)) == ["scale"]
    assert "/*2.000000e+00*/" in plain
    assert "unused" not in plain
    assert plain_c("def half(x):\n    return x // 2") == "def half(x):\n    return x // 2"
    located = (
        '#loc = loc("/a/b.py":1:0)\n^bb0(%a: f32 loc(callsite(#loc1 at #loc2)), %b: f32 loc("b"(#loc))): loc(#loc)'
    )
    assert plain_mlir(located) == "^bb0(%a: f32, %b: f32):"


def test_a_tests_callable_gives_its_code_its_binary_and_its_files():
    weight = torch.ones(4, 64, dtype=torch.bfloat16)
    timed = time_call(lambda: engram_fused_weight(weight, weight), captures=lambda: True).with_kernels(None)
    (generated,) = timed.generated
    assert [one.name for one in timed.kernel_list] == ["engram_fused_weight_kernel"]
    assert generated.source == timed.kernel_source
    assert Path(generated.binary).read_bytes().startswith(b"\x7fELF")
    files = json.loads(timed.source_files)
    assert files["engram_fused_weight_kernel"][0].endswith("tile_ops_kernels/cpu/engram_fused_weight.py")
    assert any(name.endswith("tile_ops/engram.py") for name in files[""])
    assert not [name for name in files[""] if name.startswith(("torch", "perf_history"))]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("architecture", ["sm_90a", "sm_100a"])
def test_a_cubin_tells_its_loads_and_its_local_memory(tmp_path, architecture):
    (tmp_path / "loads.cu").write_text(LOADS)
    subprocess.run(["nvcc", "-cubin", f"-arch={architecture}", "loads.cu"], cwd=tmp_path, check=True)
    own = (tmp_path / "loads.cubin").read_bytes()
    library = b"\x7fELF\x02 of the host" + own + b"more"
    facts = {
        name: cubin.facts_of(library, name) for name in ("one", "two", "four", "eight", "sixteen", "staged", "local")
    }
    assert [one["loads"] for one in facts.values()] == ["1=1", "2=1", "4=1", "8=1", "16=1", "8=1", None]
    assert [one["spills"] for one in facts.values()] == [0] * 6 + [100]
    assert (cubin.cubin_of(library, "one"), cubin.facts_of(library, "absent")) == (own, {})


@pytest.mark.parametrize(
    ("grid", "block", "registers", "shared", "expected"),
    [
        (16384, 256, 16, 0, (1, None)),
        (16384, 256, 14, 98304, (0.25, "shared_bytes")),
        (1024, 512, 64, 64, (0.5, "registers")),
        (131072, 32, 16, 0, (0.5, "block")),
        (66, 256, 16, 0, (0.0625, "grid")),
    ],
)
def test_occupancy_on_an_h100(grid, block, registers, shared, expected):
    card = SimpleNamespace(major=9, minor=0, multi_processor_count=132)
    card.max_threads_per_multi_processor, card.shared_memory_per_multiprocessor = 2048, 233472
    text = (
        f'"registers per thread": {registers},\n"shared memory": {shared},\n"blocks per SM": inf,\n'
        f'"grid": [{grid // 2}, 2, 1],\n"block": [{block}, 1, 1],\n"est. achieved occupancy %": 0'
    )
    facts = launch_facts(SimpleNamespace(metadata_json=lambda: text), card)
    assert (facts["grid"], facts["occupancy"], facts["occupancy_limit"]) == (grid, *expected)


def test_a_kernel_of_tilelangs_own_jit_is_found_and_tilelang_is_left_as_it_was():
    @tilelang.jit(target="c", execution_backend="cython", pass_configs={"tirx.disable_vectorize": True})
    def make():
        @T.prim_func
        def triple(values: T.Tensor((8,), "float32")):
            with T.Kernel(1):
                for i in T.serial(8):
                    values[i] *= 3

        return triple

    kernel, original = make().update_tuner_result(1, {"block": 8}, 1), tilelang.JITKernel.__call__
    found = captured(lambda: kernel(torch.ones(8)))
    ((facts, files),) = [(one.facts, one.files) for one in found.generated]
    assert (facts.name, facts.tuned, files[0]) == (
        "triple_kernel",
        "block=8",
        "tests/measure/generated/test_capture.py",
    )
    assert "3.000000e+00f" in found.kernel_source
    assert found.is_autotuned
    assert tilelang.JITKernel.__call__ is original
