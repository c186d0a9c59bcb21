"""Whether two sets of measurements differ by more than their noise.

The rank test is our own: its interval needs the quantiles of U, which SciPy does not offer.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ck_experiment.statistics.summaries import mean_and_variance

_MOST_EXACT_PAIRS = 2500
_MOST_VALUES_PAIRED = 400


class Shift(NamedTuple):
    """New minus old, its 95% interval, and the two-sided p-value of there being no shift."""

    size: float
    interval: tuple[float, float] | None
    p: float
    test: str


def shift(old: Sequence[float], new: Sequence[float], level: float) -> Shift:
    """Estimate and test the shift: by ranks, if there are values enough to reach ``level``.

    Otherwise by Welch's t-test. If that has no spread to go by either, ``test`` is empty.
    """
    if min(len(old), len(new)) > 1:
        if _rank_p(len(old), len(new), 0) <= level:
            return _by_ranks(sorted(old), sorted(new))
        if len({*old, *new}) == 1:
            return Shift(0.0, (0.0, 0.0), 1.0, "welch")
        if found := _by_welch(old, new):
            return found
    return Shift(statistics.median(new) - statistics.median(old), None, 1.0, "")


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, with which a level bounds the chance of any false alarm."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted


def _by_ranks(old: Sequence[float], new: Sequence[float]) -> Shift:
    """Mann and Whitney's test, with Hodges and Lehmann's estimate. A tie counts as half a rise."""
    pairs = len(old) * len(new)
    rises = sum(bisect.bisect_left(old, v) + bisect.bisect_right(old, v) for v in new) / 2
    p_of = functools.partial(_rank_p, len(old), len(new))
    p = p_of(math.ceil(min(rises, pairs - rises)))
    outside = bisect.bisect_right(range(pairs // 2), 0.05, key=p_of) - 1
    differences = sorted(b - a for a, b in itertools.product(_thinned(old), _thinned(new)))
    end = max(0, outside * len(differences) // pairs)
    interval = differences[end], differences[-1 - end]
    return Shift(statistics.median(differences), interval, p, "mann-whitney")


def _rank_p(m: int, n: int, exceptions: int) -> float:
    """The chance that noise alone leaves so few of the m * n pairs pointing the other way."""
    if m * n <= _MOST_EXACT_PAIRS:
        return min(1.0, 2 * _rank_distribution(m, n)[exceptions])
    deviation = math.sqrt(m * n * (m + n + 1) / 12)
    return min(1.0, math.erfc((m * n / 2 - exceptions - 0.5) / deviation / math.sqrt(2)))


@functools.lru_cache(maxsize=256)
def _rank_distribution(m: int, n: int) -> list[float]:
    """P(U <= u) for each u: the coefficients of a Gaussian binomial, summed."""
    m, n = sorted((m, n))
    ways = [1] + [0] * (m * n)
    for i in range(1, m + 1):  # multiply by (1 - q^(n+i)) / (1 - q^i)
        for u in reversed(range(n + i, len(ways))):
            ways[u] -= ways[u - n - i]
        for u in range(i, len(ways)):
            ways[u] += ways[u - i]
    total = math.comb(m + n, m)
    return [count / total for count in itertools.accumulate(ways)]


def _thinned(ordered: Sequence[float]) -> Sequence[float]:
    """Evenly spaced quantiles of a long series, whose pairs would not fit in memory."""
    count = min(len(ordered), _MOST_VALUES_PAIRED)
    return [ordered[(2 * i + 1) * len(ordered) // (2 * count)] for i in range(count)]


def _by_welch(old: Sequence[float], new: Sequence[float]) -> Shift | None:
    from scipy import special

    (old_mean, old_variance), (new_mean, new_variance) = map(mean_and_variance, (old, new))
    old_part, new_part = old_variance / len(old), new_variance / len(new)
    if len(set(old)) == len(set(new)) == 1 or not 0 < old_part + new_part < math.inf:
        return None  # perhaps only a coarse clock
    share = old_part / (old_part + new_part)
    freedom = 1 / (share**2 / (len(old) - 1) + (1 - share) ** 2 / (len(new) - 1))
    size, error = new_mean - old_mean, math.sqrt(old_part + new_part)
    half = float(special.stdtrit(freedom, 0.975)) * error
    p = 2 * float(special.stdtr(freedom, -abs(size) / error))
    return Shift(size, (size - half, size + half), p, "welch")
