"""Choosing what meets each need, which gives a plan."""
