"""Keeps the garbage collector away from what is imported."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting_objects() -> Iterator[None]:
    """No collection looks at what the block makes, then or later. In a forked child, a look would also copy it."""
    usual = gc.get_threshold()
    # Not `gc.disable`, which a suite may call too, and which must then hold.
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.freeze()
        if not gc.get_threshold()[0]:
            gc.set_threshold(*usual)
