"""Schedules for NVIDIA cards, tuned on an H100."""
