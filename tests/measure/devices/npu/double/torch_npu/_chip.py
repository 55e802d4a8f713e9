"""The invented chip: a kernel's time follows from its bytes, and from whether they are in L2."""

import ctypes
import os
import random

L2_BYTES = 128 << 20
LAUNCH_US = 1.0
BYTES_PER_US = 1e6
L2_SPEEDUP = 4

kernels = []  # (name, start, duration), in microseconds
memory = {"current": 0, "peak": 0}
is_initialized = False
_clock_us = 0.0
_in_l2 = set()
_flushes_seen = 0
_noise = random.Random()
_process = os.getpid()


def initialize():
    global is_initialized
    if os.getpid() != _process:
        raise RuntimeError("the double of torch_npu was imported before a fork, which may be unsafe with the real one")
    is_initialized = True


def launch(name, tensors):
    global _clock_us, _flushes_seen
    if (flushes := _driver_flushes()) != _flushes_seen:
        _flushes_seen = flushes
        _in_l2.clear()
    duration = LAUNCH_US
    for tensor in tensors:
        duration += tensor.nbytes / BYTES_PER_US / (L2_SPEEDUP if tensor.data_ptr() in _in_l2 else 1)
    _in_l2.update(tensor.data_ptr() for tensor in tensors)
    if sum(tensor.nbytes for tensor in tensors) > L2_BYTES:
        _in_l2.clear()
    duration *= _noise.uniform(0.999, 1.001)
    kernels.append((name, _clock_us, duration))
    _clock_us += duration


def recorded():
    """What a trace shows. A real one can lack its first records."""
    return kernels[_noise.randint(1, 4) :]


def allocate(size):
    memory["current"] += size
    memory["peak"] = max(memory.values())


def _driver_flushes():
    try:
        return ctypes.c_int.in_dll(ctypes.CDLL("libascendcl.so", os.RTLD_NOLOAD), "flushes").value
    except OSError:
        return 0
