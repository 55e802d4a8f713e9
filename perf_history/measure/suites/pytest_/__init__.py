"""Benchmarks that are pytest tests."""
