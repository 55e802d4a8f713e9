"""The sum over `k` and its backward, as one product of matrices for each channel and each item of the batch.

`sides` is `(2 * 128, positions)`: the left side's channels, then the right's. `products` is `(128, positions)`. A
channel's positions are a batch of square matrices with `size` rows. The two directions differ only in strides.
"""

from torch import Tensor


def multiply(products: Tensor, sides: Tensor, size: int, incoming: bool) -> None:
    count = products.numel() // size**2
    left, right = _matrices(sides, 0, count, size, incoming), _matrices(sides, 1, count, size, not incoming)
    _matrices(products, 0, count, size, False).baddbmm_(left, right, beta=0)


def multiply_backward(grad_products: Tensor, sides: Tensor, size: int, incoming: bool, scale: float = 1.0) -> Tensor:
    """Return the gradient of `sides`, for products that were multiplied by `scale`."""
    count = grad_products.numel() // size**2
    grad_sides = sides.new_empty(sides.shape)
    for side in (0, 1):
        grad = _matrices(grad_products, 0, count, size, side == 1)
        other = _matrices(sides, 1 - side, count, size, incoming)
        _matrices(grad_sides, side, count, size, incoming).baddbmm_(grad, other, beta=0, alpha=scale)
    return grad_sides


def _matrices(tensor: Tensor, side: int, count: int, size: int, transposed: bool) -> Tensor:
    """In one step, because each view costs the host a microsecond or two."""
    strides = (size * size, 1, size) if transposed else (size * size, size, 1)
    return tensor.as_strided((count, size, size), strides, tensor.storage_offset() + side * count * size * size)
