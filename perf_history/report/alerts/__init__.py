"""Alerts, for a terminal and as Markdown."""
