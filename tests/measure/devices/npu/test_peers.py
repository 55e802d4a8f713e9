"""Peers in a card's trace, on the double of torch_npu."""

import pytest

from perf_history.measure.devices.stand_in import THROWAWAY_MARK
from tests.support import kernel_toy

# The second is checked without fault, and dies only under the profiler.
PEERS = """peers={
    "in two kernels": lambda: x * 4 * 0.5,
    "dies": lambda: __import__("sys")._getframe(2).f_code.co_name == "add" and __import__("os").abort() or x * 2,
},"""


def test_a_peer_gets_the_cards_timer_and_a_trace_of_its_own(repository, tmp_path, torch_preloaded):
    (tmp_path / THROWAWAY_MARK).touch()
    kernel_toy.start(repository, kernel_toy.SUITE.replace("bytes_moved=", f"{' '.join(PEERS.split())} bytes_moved="))
    (case,) = repository.json("bench", "-K", "hidden=256")["cases"]
    slower, dead = case["peers"]
    assert (case["status"], case["value"]) == ("ok", pytest.approx(1.131e-6, rel=0.005))
    assert slower["speedup"] == slower["value"] / case["value"] == pytest.approx(2, rel=0.05)
    assert (dead["status"], dead["speedup"], "was killed" in dead["reason"]) == ("failed", None, True)
