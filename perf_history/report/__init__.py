"""Shows what the analysis found. Computes no verdicts."""
