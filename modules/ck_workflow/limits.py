"""Limits on a workflow's size once its matrices, calls and placeholders are expanded."""

from __future__ import annotations

from ck import CkError

MAX_STEPS = 1000
MAX_DEPTH = 20
MAX_CHARACTERS = 16 * 2**20


class OverLimit(CkError):
    """A workflow is too large. Unlike other problems, this ends the search for more."""


def too_many_steps() -> OverLimit:
    return OverLimit(
        f"the workflow expands past the limit of {MAX_STEPS:,} steps",
        hint="to cross many values, use ck benchmark --sweep.NAME",
    )


class Budget:
    """Counts the steps and characters of one run, called workflows included."""

    def __init__(self) -> None:
        self._steps = 0
        self._characters = 0

    def take_steps(self, count: int, depth: int) -> None:
        self._steps += count
        if self._steps > MAX_STEPS:
            raise too_many_steps()
        if depth > MAX_DEPTH:
            raise OverLimit(f"groups and calls nest deeper than the limit of {MAX_DEPTH} levels")

    def take_value(self, value: object) -> None:
        # A value costs more to handle than its few characters do.
        self._characters += 64 + len(str(value))
        if self._characters > MAX_CHARACTERS:
            raise OverLimit("the commands expand past the limit of 16 MiB")
