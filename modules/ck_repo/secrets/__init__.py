"""Recognising secrets."""
