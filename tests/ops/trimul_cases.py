"""What the tests of the triangle update share."""

from contextlib import nullcontext

import pytest
import torch
from filelock import FileLock

from tile_ops import trimul_incoming, trimul_outgoing

UPDATES = {"outgoing": trimul_outgoing, "incoming": trimul_incoming}

both_directions = pytest.mark.parametrize("direction", UPDATES)
both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])


@pytest.fixture(autouse=True)
def on_hopper_in_turn(request, device, tmp_path_factory):
    """A test of the full level takes most of a card, so the workers run one at a time."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] != 9:
        pytest.skip("the kernels need compute capability 9.x")
    is_large = any(mark.args == (2,) for mark in request.node.iter_markers("level"))
    with FileLock(tmp_path_factory.getbasetemp().parent / "trimul.lock") if is_large else nullcontext():
        yield
        torch.cuda.empty_cache()


def leave_nans_in_free_memory(device):
    """The next `torch.empty` then holds NaNs in every float type, which show whatever is read but never written."""
    for size in (1 << 19, 1 << 28) if device.type == "cuda" else ():
        blocks = [torch.full((size,), 0xFF, dtype=torch.uint8, device=device) for _ in range(4)]
        del blocks
