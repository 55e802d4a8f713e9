"""What commands give back: the same object for the command line and for the Python API."""
