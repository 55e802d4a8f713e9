"""TileLang operators."""
