"""Choices, as a reader wants them written and ordered."""

from __future__ import annotations

import contextlib
import math
import re

from ck_experiment.report.page import Cell, text


def as_number(choice: object) -> float | None:
    """A choice's value if it is a number, even as text, which a variable's is."""
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text(choice))):
            return number
    return None


def choice_cell(choice: object) -> Cell:
    return Cell(text(choice), as_number(choice))


def natural(choice: object) -> tuple[float, list[str | float]]:
    """Sort key: numbers by value, then text by its words and the numbers between them."""
    if (number := as_number(choice)) is not None:
        return number, []
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", text(choice))
    return math.inf, [float(part) if n % 2 else part for n, part in enumerate(parts)]
