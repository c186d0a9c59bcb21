"""Printing a plan and carrying it out."""
