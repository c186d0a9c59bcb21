"""Measurements and changes, in the units that a reader wants."""

from __future__ import annotations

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
