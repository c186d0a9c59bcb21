"""Timing the points of a sweep on this computer and its devices."""
