"""The static site of trends and alerts."""
