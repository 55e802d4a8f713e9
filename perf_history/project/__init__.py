"""A configuration with its repository, store, triage file and asv's results folder."""
