"""Passes floats between the blocks of a cluster. A mailbox is a shared `uint64` that counts the bytes delivered.

`T.cluster_sync` would do, but its fence first waits for every global load and store that is in flight.

TileLang lets every kernel that it launches in clusters start before the kernel ahead of it in the stream has ended. So
such a kernel must call `T.pdl_sync` before it touches global memory, or it may read inputs that are not yet written.
"""

from pathlib import Path
from typing import Any

import tilelang.language as T

PRELUDE = Path(__file__).with_suffix(".cuh").read_text()
MAX_BLOCKS = 8


def open_mailbox(mailbox: Any) -> Any:
    """For one thread to call; the cluster must meet before anything is sent."""
    return T.call_extern("handle", "open_mailbox", T.address_of(mailbox))


def send_float(mailbox: Any, slot: Any, rank: Any, value: Any) -> Any:
    """Write `value` to the shared `slot` of block `rank`, and count it in that block's mailbox."""
    return T.call_extern("handle", "send_float", T.address_of(mailbox), T.address_of(slot), rank, value)


def expect_floats(mailbox: Any, count: int) -> Any:
    """For one thread to call, once per delivery."""
    return T.call_extern("handle", "expect_floats", T.address_of(mailbox), count)


def await_delivery(mailbox: Any, delivery: Any) -> Any:
    """Wait for all floats of this mailbox's delivery number `delivery`, counted from 0."""
    return T.call_extern("handle", "await_delivery", T.address_of(mailbox), delivery % 2)
