"""Makes an operator's kernels behave like one of PyTorch's own operators; see docs/operators/adding-an-operator.md."""

from tile_ops.entry.definition import Definition
from tile_ops.entry.dispatch import Entry

__all__ = ["Definition", "Entry"]
