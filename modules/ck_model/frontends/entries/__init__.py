"""Models that are written by hand, as the meta of an entry."""
