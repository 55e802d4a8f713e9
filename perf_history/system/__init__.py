"""git, files, signals and errors: what any program needs."""
