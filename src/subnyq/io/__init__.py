"""Files: pictures, users' arrays and the measurement file."""
