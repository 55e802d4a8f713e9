"""Pure functions from measurements to steps, alerts and verdicts. No I/O."""
