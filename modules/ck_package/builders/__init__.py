"""Build systems."""
