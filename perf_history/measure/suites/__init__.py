"""How benchmarks are declared and found."""
