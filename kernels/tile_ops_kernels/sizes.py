"""Arithmetic on sizes, for the schedules of every device."""


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


def element_bytes(dtype: str) -> int:
    return 4 if dtype == "float32" else 2
