"""Summaries of repeated measurements.

SciPy is not used here: even scipy.special takes longer to import than ``ck show`` takes to run.
"""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ck_experiment.records.points import Point

_ROUTINE = {"repeat": 1, "return_code": 0}
_NORMAL_975 = 1.959964
# Student's t at 97.5%, for the counts whose extremes hold the median less than 95% of the time.
_STUDENT_975 = {2: 12.706205, 3: 4.302653, 4: 3.182446, 5: 2.776445}
_LARGEST_EXACT_COUNT = 1000
_LARGEST_EXPONENT = 709.0


@dataclass(frozen=True)
class Summary:
    """Statistics of a series. ``ci95`` is the median's 95% interval, if it has several values."""

    n: int
    min: float
    median: float
    mean: float
    ci95: tuple[float, float] | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Summary:
        ordered = sorted(values)
        median, mean = statistics.median(ordered), statistics.fmean(ordered)
        return cls(len(ordered), ordered[0], median, mean, _median_interval(ordered))

    @property
    def interval_text(self) -> str:
        return interval_text(self.ci95)

    @property
    def uncertainty(self) -> float:
        """Half the interval's width, as a fraction of the median."""
        if self.ci95 is None:
            return float("inf")
        half = (self.ci95[1] - self.ci95[0]) / 2
        return half / abs(self.median) if self.median else float("inf") if half else 0.0


def summaries(point: Point) -> dict[str, Summary]:
    """A summary of each numeric characteristic. A point that failed has none."""
    series = {name: point.values(name) for name in point.characteristics}
    return {name: Summary.of(values) for name, values in series.items() if values}


def is_routine(name: str, values: Iterable[object]) -> bool:
    """Whether a result only says that a run was ordinary, so that a table can leave it out."""
    return name in _ROUTINE and all(value == _ROUTINE[name] for value in values)


def with_unit(name: str) -> str:
    """A characteristic's heading. Most names carry their unit, as step_ms does."""
    return f"{name} (s)" if name in ("execution_time", "wall_time", "cpu_time") else name


def number_text(value: float | None) -> str:
    """A number with four significant digits, or all that come before the decimal point."""
    if value is None:
        return "-"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def interval_text(interval: tuple[float, float] | None) -> str:
    return " .. ".join(map(number_text, interval)) if interval else "-"


def mean_and_variance(values: Sequence[float]) -> tuple[float, float]:
    """The mean and sample variance, in floats: statistics.variance is exact, and far slower."""
    mean = statistics.fmean(values)
    return mean, sum((value - mean) * (value - mean) for value in values) / (len(values) - 1)


def bounded_exp(exponent: float) -> float:
    return math.exp(min(exponent, _LARGEST_EXPONENT))


def _median_interval(ordered: Sequence[float]) -> tuple[float, float] | None:
    """The median's 95% interval. From six values on, it holds for any distribution."""
    if len(ordered) == 1:
        return None
    if len(ordered) in _STUDENT_975 and ordered[0] != ordered[-1]:
        low, high = _student_interval(ordered)
        return min(low, ordered[0]), max(high, ordered[-1])
    outside = _values_outside(len(ordered))
    return ordered[outside], ordered[-1 - outside]


def _student_interval(ordered: Sequence[float]) -> tuple[float, float]:
    """Student's interval, on logarithms if possible, since timings are skewed and positive."""
    positive = ordered[0] > 0
    mean, variance = mean_and_variance([*map(math.log, ordered)] if positive else ordered)
    half = _STUDENT_975[len(ordered)] * math.sqrt(variance / len(ordered))
    low, high = mean - half, mean + half
    return (bounded_exp(low), bounded_exp(high)) if positive else (low, high)


@functools.cache
def _values_outside(count: int) -> int:
    """The most values to leave out at each end with P(Binomial(count, 1/2) <= that) <= 1/40."""
    if count > _LARGEST_EXACT_COUNT:
        return math.floor((count - _NORMAL_975 * math.sqrt(count) - 1) / 2)
    outside, ways = 0, 1
    while 40 * (ways := ways + math.comb(count, outside + 1)) <= 2**count:
        outside += 1
    return outside
