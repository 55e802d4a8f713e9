"""Ends a command on Ctrl-C, or on the SIGTERM with which CI cancels a job: soon, and without a traceback.

The command unwinds if it can. Ending it at any point instead is safe too, since it must survive SIGKILL anyway.
"""

import atexit
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_UNWINDING_S = 1.2

_received: list[int] = []
_postponed = threading.Event()


@contextmanager
def ending_promptly() -> Iterator[None]:
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    threading.Thread(target=_enforce_deadline, args=(reading,), daemon=True).start()
    usual_wakeup = signal.set_wakeup_fd(writing)
    # A shell's background job ignores Ctrl-C, and should go on doing so.
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    usual_handlers = {number: signal.signal(number, _interrupt) for number in heeded}
    try:
        yield
    finally:
        # Whatever is being raised: libraries turn KeyboardInterrupt into errors of their own.
        if _received:
            _exit(_received[0])
        # Runs before the libraries' own exit handlers, where Python would print the interruption.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(usual_wakeup)
        os.close(writing)


@contextmanager
def postponed() -> Iterator[None]:
    """Lets a short piece of work finish first, such as storing what took minutes to measure."""
    _postponed.set()
    try:
        yield
    finally:
        _postponed.clear()
        if _received:
            raise KeyboardInterrupt


def _interrupt(number: int, frame: FrameType | None) -> None:
    _received.append(number)
    if len(_received) > 1:
        _exit(number)
    if _postponed.is_set():
        return
    # An extension module that is interrupted while it loads prints a traceback of its own.
    if any(caller.f_code.co_filename.startswith("<frozen importlib") for caller, _ in traceback.walk_stack(frame)):
        _exit(number)
    # Inside a finaliser, Python would print the exception and go on.
    sys.unraisablehook = lambda _: _exit(number)
    raise KeyboardInterrupt


def _enforce_deadline(wakeups: int) -> None:
    """Python runs a handler only between bytecodes, which a long call into Arrow or Ray puts off."""
    while received := os.read(wakeups, 1):
        if received[0] in _SIGNALS:
            time.sleep(_UNWINDING_S)
            os._exit(128 + received[0])
    os.close(wakeups)


def _exit(number: int) -> None:
    with suppress(Exception):
        sys.stdout.flush()
    os._exit(128 + number)
