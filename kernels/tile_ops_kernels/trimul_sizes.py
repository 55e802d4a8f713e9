"""What the triangle update's definition fixes, on every device."""

HIDDEN = 128
DIMS = range(128, 769, 128)
EPS = 1e-5
# The left and right sides, their two gates, and the output gate.
PROJECTED = 5 * HIDDEN
