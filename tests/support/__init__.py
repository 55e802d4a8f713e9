"""Test doubles and scratch projects."""
