"""From two sides' measurements to a verdict for each case."""
