"""TileLang schedules."""
