"""Measurements, changes and choices, as a reader wants them written and ordered."""

from __future__ import annotations

import contextlib
import math
import re

from ck_experiment.report.page import Cell, text
from ck_experiment.statistics.summaries import number_text

SECONDS = ("execution_time", "wall_time", "cpu_time")
_TIME_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "\u00b5s"), (1e-9, "ns"))


def scale(name: str, value: float, unit: str = "") -> tuple[float, str]:
    """The size and name of the unit that suits a value. Only seconds have a choice of them."""
    if name not in SECONDS:
        return 1, unit
    fitting = (each for each in _TIME_UNITS if abs(value) >= each[0] or not value)
    return next(fitting, _TIME_UNITS[-1])


def quantity(name: str, value: float, unit: str = "") -> str:
    size, unit = scale(name, value, unit)
    return f"{number_text(value / size)} {unit}".strip()


def percent(change: float) -> str:
    return f"{change:+,.1%}"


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
