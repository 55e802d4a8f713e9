"""asv's results folder, in and out."""
