"""Cloning, updating and committing."""
