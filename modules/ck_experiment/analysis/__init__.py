"""Selecting recorded points, pairing them, and judging changes."""
