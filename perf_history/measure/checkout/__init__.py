"""A commit's code: checked out, built, and kept apart from every other copy."""
