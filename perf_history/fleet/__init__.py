"""Spreads the commits of a `run` over this host's cards, or over a Ray cluster."""
