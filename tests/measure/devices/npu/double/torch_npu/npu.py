"""`torch.npu`."""

from types import SimpleNamespace

from . import _chip


class Event:
    """TileLang names it on import."""


def is_available():
    return True


def is_initialized():
    return _chip.is_initialized


def device_count():
    return 1


def current_device():
    return 0


def synchronize(device=None):
    _chip.initialize()


def get_device_properties(device_name=None):
    return SimpleNamespace(name="Ascend950PR_9579", vector_core_num=56, L2_cache_size=_chip.L2_BYTES)


def empty_cache():
    pass


def mem_get_info(device=None):
    return (128 << 30) - _chip.memory["current"], 128 << 30


def memory_stats(device=None):
    return {f"requested_bytes.all.{name}": size for name, size in _chip.memory.items()}


def max_memory_allocated(device=None):
    return _chip.memory["peak"]


def reset_peak_memory_stats(device=None):
    _chip.memory["peak"] = _chip.memory["current"]


def manual_seed_all(seed):
    """Random numbers come from the CPU's generator."""


def _is_in_bad_fork():
    return False
