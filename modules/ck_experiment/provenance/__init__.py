"""What is recorded about the origin of a measurement."""
