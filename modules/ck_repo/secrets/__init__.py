"""Recognising secrets, by one set of rules for what is recorded and for what is shared."""
