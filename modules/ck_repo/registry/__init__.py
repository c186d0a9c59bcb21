"""The repos that this home knows."""
