"""Schedules for TileLang's C target."""
