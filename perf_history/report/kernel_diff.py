"""The difference between two generated kernels, as the gate's reports and the site show it."""

import difflib
from collections.abc import Mapping


def kernel_diff(hashes: tuple[str, str], sources: Mapping[str, str]) -> list[str]:
    """A unified diff, with its two header lines."""
    before, after = (sources[name].splitlines() for name in hashes)
    return list(difflib.unified_diff(before, after, f"base {hashes[0]}", f"head {hashes[1]}", n=2, lineterm=""))
