"""What the commands do: each joins measuring, the store and the analysis."""
