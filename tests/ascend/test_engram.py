"""What is particular to the Ascend schedules of the Engram operators."""

from itertools import product

import pytest
import torch

import tile_ops
from asv_bench.engram import HIDDEN_SIZES
from tests.ascend.generated_code import expect_hardware_loops
from tests.ascend.shapes import CORE_COUNTS, token_counts
from tests.framework.levels import grid
from tests.ops.engram_cases import CLAMP, EPS, HIDDEN, random_inputs
from tests.ops.test_engram import check_gate, check_weight_operators
from tests.support.places import ROOT
from tile_ops.runtime.ascend import CORE_CAP_VARIABLE

pytestmark = pytest.mark.emulated
# As docs/operators/ascend-kernels.md states them.
LARGEST_FORWARD, LARGEST_BACKWARD = 10432, 11776


def check_forward_without_saving(inputs, expected):
    output, *_ = tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP, save_for_backward=False)
    assert torch.equal(output, expected)


def backward_of_zeros(hidden, num_tokens=1):
    inputs, saved = random_inputs(num_tokens, hidden), torch.zeros(4, num_tokens, 4)
    return tile_ops.engram_gate_bwd(inputs.grad_out, inputs.x, inputs.kv, inputs.weight, *saved, CLAMP)


def copies(regions, per=1):
    """As the page's tables give them: KiB, the number of copies, and KiB of the smallest."""
    moved, count = sum(one.read + one.written for one in regions), sum(one.copies for one in regions)
    return f"{moved / per / 1024:g} | {count / per:g} | {min(one.smallest_copy for one in regions) / 1024:g}"


def check_documented_copies(emulated, inputs, cores):
    page, (num_tokens, _, hidden) = (ROOT / "docs/operators/ascend-kernels.md").read_text(), inputs.x.shape

    def rows_of_tokens():
        return copies([one for one in emulated.regions if one.bytes in (inputs.x.nbytes, inputs.kv.nbytes)], num_tokens)

    tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP)
    forward = rows_of_tokens()
    backward_of_zeros(hidden, num_tokens)
    assert f"| {hidden} | {forward} | {rows_of_tokens()} |" in page
    if cores == 64:
        weights = inputs.weight_hidden, inputs.weight_embed
        tile_ops.engram_fused_weight(*weights)
        fused = copies(emulated.regions)
        tile_ops.engram_grad_w_reduce(torch.zeros(64, 4, hidden), *weights, *torch.zeros(2, 4, hidden))
        assert f"| {hidden} | {fused} | {copies(emulated.regions)} |" in page


@grid(
    "hidden, cores",
    core=[(7168, 56)],
    default=[(2560, 64), (4096, 72)],
    full=product(HIDDEN_SIZES, CORE_COUNTS),
)
@expect_hardware_loops()
def test_tracked_hidden_sizes(emulated, hidden, cores):
    for num_tokens in token_counts(cores):
        inputs = random_inputs(num_tokens, hidden)
        (output, *_), _ = check_gate(inputs)
    check_forward_without_saving(inputs, output)
    check_weight_operators(inputs, 30)
    check_documented_copies(emulated, inputs, cores)


@grid("hidden, cores", core=[(HIDDEN, 1)], full=[(6208, 3), (1088, 1), (4160, 2), (8192, 5)])
def test_long_runs_on_few_cores(emulated, hidden, cores):
    """Every ring wraps around, the saved scalars come and go in several sets, and the last tile is short."""
    inputs = random_inputs(53, hidden)
    check_gate(inputs)
    check_weight_operators(inputs, 67)


def test_the_largest_hidden_sizes_work(emulated):
    check_gate(random_inputs(3, LARGEST_FORWARD))
    assert all(result.isfinite().all() for result in backward_of_zeros(LARGEST_BACKWARD))
    check_weight_operators(random_inputs(0, 2**17), 2)


def test_larger_hidden_sizes_are_refused(emulated):
    inputs = random_inputs(1, LARGEST_FORWARD + 64)
    with pytest.raises(ValueError, match=r"engram_gate_fwd cannot run .*\(num_tokens, 4, 10496\).*smaller hidden size"):
        tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP)
    with pytest.raises(ValueError, match=r"engram_gate_bwd cannot run .* a vector core has 253,952"):
        backward_of_zeros(LARGEST_BACKWARD + 64)


def passes_over(regions):
    """How often each tensor of the last launch was read and written."""
    return [(region.read / region.bytes, region.written / region.bytes) for region in regions]


@pytest.mark.parametrize(("hidden", "cores"), [(2560, 64)])
def test_each_byte_is_moved_once_and_each_core_reads_the_weights_once(emulated, hidden, cores):
    inputs, read, written = random_inputs(2 * cores + 3, hidden), (1, 0), (0, 1)
    _, *saved = tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP)
    assert passes_over(emulated.regions) == [read, read, (cores, 0), *[written] * 5]
    assert [region.read_into_l2 > 0 for region in emulated.regions[:3]] == [False, False, True]
    tile_ops.engram_gate_bwd(inputs.grad_out, inputs.x, inputs.kv, inputs.weight, *saved, CLAMP)
    assert passes_over(emulated.regions) == [*[read] * 3, (cores, 0), *[read] * 4, *[written] * 3]
    assert [region.read_into_l2 > 0 for region in emulated.regions[:4]] == [False, False, False, True]


def test_a_pair_of_cores_reads_only_the_value_and_half_the_gradient_again(emulated, cores):
    backward_of_zeros(6144, num_tokens=cores)
    grad_out, x, kv, weight, *_ = (read for read, _ in passes_over(emulated.regions))
    assert (grad_out, x, kv, weight) == (1.5, 1, 6 / 5, cores // 2)
    assert [written for _, written in passes_over(emulated.regions)[-3:]] == [1, 1, 1]
    assert [region.read_into_l2 / region.bytes for region in emulated.regions[:3]] == [1.5, 0, 2 / 5]


def test_the_cap_limits_the_cores_that_run(emulated, monkeypatch):
    backward_of_zeros(HIDDEN, num_tokens=100)
    assert emulated.blocks == 64
    monkeypatch.setenv(CORE_CAP_VARIABLE, "1")
    inputs = random_inputs(100)
    tile_ops.engram_gate_fwd(inputs.x, inputs.kv, inputs.weight, EPS, CLAMP)
    assert emulated.blocks == 1
    backward_of_zeros(HIDDEN, num_tokens=100)
    assert emulated.blocks == 1
    with pytest.raises(ValueError, match="needs 2 vector cores at a hidden size of 7168, but may use 1"):
        backward_of_zeros(7168)
