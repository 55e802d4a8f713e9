"""Shares a store through a git branch."""
