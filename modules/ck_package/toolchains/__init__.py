"""Compilers: how each is driven, what it read, and checks of what it made."""
