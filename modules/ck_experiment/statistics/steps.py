"""Finding the steps in a series that also has noise, drift and outliers.

A step is a contrast between the values just after a place and those just before it. Looking only
that far is what keeps drift from passing for one. ruptures and Otava fit levels to a whole series
by squares, which both drift and outliers mislead.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Values = NDArray[numpy.float64]
Places = NDArray[numpy.int_]

LEAST_VALUES = 4
_REACHES = (3, 7, 13, 24)
_OUTLYING = 3.0  # standard deviations
_SHORT_LEVEL = 6
_LEAST_FOR_SLOPE = 60
_FALSE_STEPS = 0.005
_STRAY = 0.004  # the density of an outlier, beside a normal one of 1 at its middle


class Step(NamedTuple):
    """The first value at the new level is most likely at ``place``, and surely in ``places``."""

    place: int
    size: float
    error: float
    places: range


def find_steps(values: Values, least_noise: float, series_count: int = 1) -> list[Step]:
    """The steps. Among ``series_count`` series that have none, one is seldom found.

    A level must last for three values, or at either end for two.
    """
    if (count := len(values)) < LEAST_VALUES:
        return []

    def limit(chances: float) -> float:
        """The standard errors that chance seldom reaches. A short series' noise is a guess."""
        square = 2 * math.log(max(chances, 1) * series_count / _FALSE_STEPS)
        return math.sqrt(square) * (1 + square / (2.5 * count))

    # Noise has a chance at every place, but drift only about once in a window.
    series = _Series(values, least_noise, limit(count), limit(count / (2 * _REACHES[-1])))
    cuts = series.settled(series.pruned(series.settled(series.split())))
    series.measure_drift(cuts, max(series.noise, 5 * least_noise))
    cuts = series.settled(series.pruned(cuts))
    return [series.step(*around) for around in _with_neighbours(cuts, count)]


def _with_neighbours(cuts: list[int], count: int) -> list[tuple[int, int, int]]:
    edges = [0, *cuts, count]
    return list(zip(edges, edges[1:], edges[2:], strict=False))


def _are_usual(values: Values, noise: float) -> NDArray[numpy.bool_]:
    """Which values are no outliers: those near the median around them, or in a run of three.

    A run's values agree, or are all off to one side. At either end two make a run.
    """

    def in_threes(series: Values) -> Values:
        return sliding_window_view(numpy.pad(series, 1, "edge"), 3)

    around = sliding_window_view(numpy.pad(values, 7, "reflect"), 15)
    off = (values - numpy.median(around, axis=1)) / (_OUTLYING * noise)
    agrees = numpy.ptp(in_threes(values), axis=1) <= _OUTLYING * noise
    is_run = agrees | (in_threes(off).min(axis=1) > 1) | (in_threes(off).max(axis=1) < -1)
    return (numpy.abs(off) <= 1) | (numpy.convolve(is_run, [1, 1, 1], "same") > 0)


class _Series:
    def __init__(
        self, values: Values, least_noise: float, noise_limit: float, drift_limit: float
    ) -> None:
        self._noise_limit, self._drift_limit = noise_limit, drift_limit
        count = len(values)
        if count >= _LEAST_FOR_SLOPE:
            lag = count // 12
            gains = values[lag:] - values[:-lag]
            # Only a plain slope is taken out, since one that noise made up would make steps.
            if abs(numpy.mean(numpy.sign(gains))) > 0.5:
                values = values - numpy.median(gains) / lag * numpy.arange(count)
        self.values = values
        rises = numpy.abs(numpy.diff(values))
        # The second figure serves where most values are equal, as a coarse measure's are.
        usual = max(numpy.median(rises) / 0.6745, numpy.quantile(rises, 0.7) / 1.036 * (count > 10))
        if count > 30:  # without those of outliers and steps, their mean square says more
            usual = numpy.sqrt(numpy.mean(rises[rises <= 3 * usual] ** 2))
        self.noise = max(float(usual) / math.sqrt(2), least_noise)
        self.is_kept = _are_usual(values, self.noise)
        self._sums = numpy.append(0, numpy.cumsum(values * self.is_kept))
        self._counts = numpy.append(0, numpy.cumsum(self.is_kept))
        self._drift = dict.fromkeys(_REACHES, 0.0)

    def contrasts(self, start: int, places: Places, end: int, reach: int) -> tuple[Values, Values]:
        """At each place, the mean after less the mean before, and its variance from noise."""
        edges = numpy.maximum(places - reach, start), places, numpy.minimum(places + reach, end)
        left, right = (
            numpy.maximum(self._counts[b] - self._counts[a], 1e-9) for a, b in pairwise(edges)
        )
        before, after = (self._sums[b] - self._sums[a] for a, b in pairwise(edges))
        return after / right - before / left, self.noise**2 * (1 / left + 1 / right)

    def strength(
        self, start: int, places: Places, end: int, reaches: Sequence[int] = _REACHES
    ) -> Values:
        """At each place, the best contrast as a multiple of what chance could give."""
        best = numpy.zeros(len(places))
        for reach in reaches:
            size, variance = self.contrasts(start, places, end, reach)
            with_drift = self._drift_limit * numpy.sqrt(variance + self._drift[reach])
            chance = numpy.maximum(self._noise_limit * numpy.sqrt(variance), with_drift)
            best = numpy.maximum(best, numpy.abs(size) / chance)
        return best

    def split(self) -> list[int]:
        """Cut at the strongest contrast, and so on in each part: short levels first."""
        cuts: list[int] = []
        for reach in _REACHES:
            parts = list(pairwise([0, *sorted(cuts), len(self.values)]))
            while parts:
                start, end = parts.pop()
                places = self._allowed(start, end)
                if (
                    len(places)
                    and (strength := self.strength(start, places, end, [reach])).max() > 1
                ):
                    cut = self._likeliest(start, int(places[strength.argmax()]), end, reach)[0]
                    cuts.append(cut)
                    parts += [(start, cut), (cut, end)]
        return sorted(cuts)

    def settled(self, cuts: list[int]) -> list[int]:
        """Each cut moved to its likeliest place between its neighbours."""
        edges = [0, *cuts, len(self.values)]
        for number in range(1, len(edges) - 1):
            edges[number] = self._likeliest(*edges[number - 1 : number + 2])[0]
        return edges[1:-1]

    def pruned(self, cuts: list[int]) -> list[int]:
        """Drop the weakest cut while any is weak between its neighbours, or bounds outliers."""

        @functools.cache
        def strength(start: int, cut: int, end: int) -> float:
            found = float(self.strength(start, numpy.array([cut]), end)[0])
            return found * self._are_levels(start, cut, end)

        cuts = list(cuts)
        while cuts:
            strengths = [strength(*around) for around in _with_neighbours(cuts, len(self.values))]
            if min(strengths) > 1:
                break
            del cuts[strengths.index(min(strengths))]
        return cuts

    def measure_drift(self, cuts: list[int], most: float) -> None:
        """Note how much more than noise the contrasts vary between steps, up to ``most``."""
        drift = 0.0  # a window that has no room to show its drift gets that of a shorter one
        for reach in _REACHES:
            parts = pairwise([0, *cuts, len(self.values)])
            found = [
                self.contrasts(a, numpy.arange(a + reach, b - reach + 1), b, reach)
                for a, b in parts
            ]
            sizes, variances = (numpy.concatenate(each) for each in zip(*found, strict=True))
            if len(sizes) >= reach:
                drift = min(max(float(numpy.mean(sizes**2 - variances)), 0), most**2)
            self._drift[reach] = drift

    def step(self, start: int, cut: int, end: int) -> Step:
        places = self._likeliest(start, cut, end)[1]
        found = {reach: self.contrasts(start, numpy.array([cut]), end, reach) for reach in _REACHES}
        variance, size = min((v[0] + self._drift[reach], s[0]) for reach, (s, v) in found.items())
        return Step(
            cut,
            float(size),
            math.sqrt(variance),
            range(min(places[0], cut), max(places[-1], cut) + 1),
        )

    def _allowed(self, start: int, end: int) -> Places:
        return numpy.arange(start + 2 + (start > 0), end - 1 - (end < len(self.values)))

    def _levels(
        self, start: int, cut: int, end: int, reach: int = _REACHES[-1]
    ) -> tuple[float, float]:
        """The means before and after a cut, of the values that lie near their side's median."""
        sides = self.values[max(cut - reach, start) : cut], self.values[cut : min(cut + reach, end)]
        middles = (numpy.sort(side)[len(side) // 2] for side in sides)
        near = (
            v[numpy.abs(v - m) <= _OUTLYING * self.noise]
            for v, m in zip(sides, middles, strict=True)
        )
        before, after = (float(side.mean()) for side in near)
        return before, after

    def _are_levels(self, start: int, cut: int, end: int) -> bool:
        """Whether the sides differ, and each is long or has no value at the other's level."""
        before, after = self._levels(start, cut, end)
        contrast = self.contrasts(start, numpy.array([cut]), end, _REACHES[-1])[0][0]
        if abs(after - before) <= abs(contrast) / 2:
            return False  # the contrast came of a few values on their way to a later level
        sides = (self.values[start:cut], before, after), (self.values[cut:end], after, before)
        apart = min(2.5 * self.noise, abs(after - before) / 2)
        return all(
            len(side) >= _SHORT_LEVEL or ((side - other) * numpy.sign(own - other)).min() >= apart
            for side, own, other in sides
        )

    def _likeliest(
        self, start: int, cut: int, end: int, reach: int = _REACHES[-1]
    ) -> tuple[int, range]:
        """The best place near a cut, and the places that hold 95% of the likelihood."""
        places = self._allowed(start, end)
        places = places[numpy.abs(places - cut) <= min(reach, _REACHES[1])]
        if not len(places):
            return cut, range(cut, cut + 1)
        near = self.values[places[0] : places[-1]]
        old, new = (
            numpy.log(numpy.exp(-(((near - level) / self.noise) ** 2) / 2) + _STRAY)
            for level in self._levels(start, cut, end, reach)
        )
        weights = numpy.append(0, numpy.cumsum(old - new))
        weights = numpy.exp(weights - weights.max())
        weights /= weights.sum()
        # Being off by one is far better than being off by more.
        best = int(numpy.convolve(weights, [1, 1.3, 1])[1:-1].argmax())
        if len(tied := numpy.flatnonzero(weights > 0.99 * weights.max())) > 1:
            best = int(tied[-1])  # past the values that are at neither level
        first, last = numpy.searchsorted(numpy.cumsum(weights), [0.025, 0.975])
        return int(places[best]), range(places[min(first, best)], places[max(last, best)] + 1)
