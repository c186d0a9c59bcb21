"""Fetching sources from URLs and git."""
