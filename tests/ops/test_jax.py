"""`tile_ops.jax`. The bodies are in `jax_checks.py`, and run in a process of their own.

JAX starts threads, which would hang the tests that fork this process.
"""

import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import pytest

from tests.framework.levels import grid, on_cards
from tests.support import headers

pytestmark = [
    pytest.mark.skipif(find_spec("jax_tvm_ffi") is None, reason="needs the jax extra"),
    pytest.mark.devices("cpu", "cuda"),
]
PAGE = Path(__file__).parents[2] / "docs/operators/jax.md"
USE_HEADER = "from tile_ops.runtime import cpu; cpu.TILELANG_TEMPLATE_PATH = TL_TEMPLATE_PATH"
RUN = "from tests.ops.jax_checks import run; run(*arguments)"


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def check(worker, device, seed):
    if device.type == "cpu":
        worker.submit(exec, USE_HEADER, headers.variables()).result()

    def check(name, *arguments):
        worker.submit(exec, RUN, {"arguments": (name, device.type, seed, *arguments)}).result()

    return check


@grid("leading, hidden", core=[((2, 3), 200)], default=[((), 200), ((0,), 200)], full=on_cards([((2, 512), 4096)]))
def test_stream_mix_and_its_gradients(check, leading, hidden):
    check("stream_mix", leading, hidden)


def test_stream_mix_under_vmap_is_one_launch(check):
    check("stream_mix_under_vmap")


@grid(
    "batch, length, states, state_map",
    core=[(3, 70, 2, [1, 0, 1])],
    default=[(2, 70, None, None), (2, 1, 2, None), (2, 9, 1, None), (2, 0, 3, [2, 2])],
    full=on_cards([(1, 2100, 1, None), (3, 1, 2, [1, 1, 0])]),
)
def test_wkv_and_its_gradients(check, batch, length, states, state_map):
    check("wkv", "bfloat16", 64, batch, length, states, state_map)


@grid("dtype, head_size", core=[], full=[("float32", 32), ("float16", 128)])
def test_wkv_in_other_dtypes_and_head_sizes(check, dtype, head_size):
    check("wkv", dtype, head_size, 2, 70, 2, None)


def test_wkv_under_scan_vmap_and_checkpoint(check):
    check("wkv_under_transforms")


def test_an_index_out_of_range_is_an_error_or_else_nan(check):
    check("bad_index")


def test_kernels_work_on_xla_s_own_buffers(check):
    check("no_copies")


@pytest.mark.level(2)
def test_the_documented_example_runs_and_exits_cleanly_with_kernels_in_flight():
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_bad_argument_is_named(check):
    check("bad_arguments")
