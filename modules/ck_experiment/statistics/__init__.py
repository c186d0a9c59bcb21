"""Medians, intervals, significance tests and Pareto fronts."""
