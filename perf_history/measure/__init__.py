"""Runs asv suites against the code of a commit."""
