"""Merging local and remote edits."""
