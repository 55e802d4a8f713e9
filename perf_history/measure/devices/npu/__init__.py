"""Ascend cards."""
