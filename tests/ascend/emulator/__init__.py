"""Runs generated Ascend C on the host, against our model of the chip; see docs/operators/ascend-kernels.md."""
