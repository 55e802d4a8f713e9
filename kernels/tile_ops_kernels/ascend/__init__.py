"""Schedules for the vector cores of an Ascend 950; see docs/operators/ascend-kernels.md."""
