"""What is measured, and the rules about it: plain data, without I/O."""
