"""Reads the arguments and prints the results. Nothing else prints."""
