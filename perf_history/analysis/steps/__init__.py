"""From one series of numbers to its lasting changes of level."""
