"""The names of the ways of timing, and which of them give the same number."""

# A method whose name starts so reads the device's own clock.
DEVICE_METHOD_PREFIX = "device:"
# The last part of a card's method. Release 0.1 summed the times of a call's kernels.
SPAN, _SUM = "span", "1"


def sums_kernels(method: str) -> bool:
    return method.startswith(DEVICE_METHOD_PREFIX) and method.endswith(f"/{_SUM}")


def are_sum_and_span(one: str | None, other: str | None) -> bool:
    """Whether these are one card's two timers, which agree on a call of one kernel."""
    stem = (one or "").rpartition("/")[0]
    return stem.startswith(DEVICE_METHOD_PREFIX) and {one, other} == {f"{stem}/{SPAN}", f"{stem}/{_SUM}"}
