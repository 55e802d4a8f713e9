"""The tracked Engram reduction stays at the size that training gives it."""

from asv_bench.engram import HIDDEN_SIZES, PARTIAL_COUNTS
from tile_ops_kernels.cuda.engram_gate_bwd import max_partials


def test_the_reduction_is_tracked_at_the_partials_that_the_backward_emits_on_an_h100():
    assert {max_partials(hidden, cores=132) for hidden in HIDDEN_SIZES} <= set(PARTIAL_COUNTS)
