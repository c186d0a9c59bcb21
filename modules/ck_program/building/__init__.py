"""Compiling and linking a program."""
