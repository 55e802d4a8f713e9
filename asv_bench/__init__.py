"""asv suites of the operator library."""
