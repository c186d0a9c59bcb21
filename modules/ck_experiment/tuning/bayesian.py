"""The default strategy: measure whatever a model of the costs expects to improve on them most."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from ck_experiment.tuning.dimensions import Dimension
from ck_experiment.tuning.gaussian import Array, GaussianProcess
from ck_experiment.tuning.space import Configuration, Space
from ck_experiment.tuning.strategy import History, Strategy

_FIRST_DRAWS = (4, 12)  # one more than the dimensions, within these bounds
_MAX_MODELLED = 300
_REFIT_GROWTH = 1.15
_PARENTS = 8
_MUTATIONS = 200
_FRESH_DRAWS = 50
_CARRIED_OVER = 300
_MAX_ONE_HOT = 64


class Bayesian(Strategy):
    """Bayesian search over candidates that mutate from the best and most promising points."""

    name = "bayesian"

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._free = [axis for axis, d in enumerate(space.dimensions) if len(d.values) > 1]
        sizes = [len(group) for d in space.dimensions for group in _features(d, d.values[0])]
        self._model = GaussianProcess([i for i, size in enumerate(sizes) for _ in range(size)])
        self._fitted_at = 0
        self._promising: list[Configuration] = []
        self._encoded = functools.lru_cache(maxsize=1 << 13)(self._encode)
        self._columns = functools.lru_cache(maxsize=1 << 13)(self._encode_value)

    def suggest(self, history: History) -> Configuration | None:
        fewest, most = _FIRST_DRAWS
        enough = len(history) >= min(max(len(self._free) + 1, fewest), most)
        if enough and len(set(history.values())) > 1:
            self._promising = self._rank_candidates(history)[:_CARRIED_OVER]
        return (
            self._promising.pop(0) if self._promising else self.space.sample(self.random, history)
        )

    def _rank_candidates(self, history: History) -> list[Configuration]:
        measured, scores = self._modelled(history)
        features = self._matrix(measured)
        if len(history) >= self._fitted_at * _REFIT_GROWTH:
            self._model.fit(features, scores)
            self._fitted_at = len(history)
        offered = dict.fromkeys([*self._promising, *self._newcomers(measured[:_PARENTS])])
        if not (candidates := [candidate for candidate in offered if candidate not in history]):
            return []
        expected = self._model.improvement(features, scores, self._matrix(candidates))
        return [candidates[index] for index in np.argsort(-expected, kind="stable")]

    def _modelled(self, history: History) -> tuple[list[Configuration], Array]:
        """The points to model and their scores: the best, and an even spread of the rest."""
        measured, scores = list(history), _scores(history.values())
        order = np.argsort(scores, kind="stable")
        if len(order) > _MAX_MODELLED:
            half = _MAX_MODELLED // 2
            order = order[[*range(half), *np.linspace(half, len(order) - 1, half, dtype=int)]]
        return [measured[index] for index in order], scores[order]

    def _newcomers(self, best: list[Configuration]) -> Iterator[Configuration]:
        parents = itertools.cycle([*best[:1] * _PARENTS, *best, *self._promising[:_PARENTS]])
        mutants = [self._mutate(parent) for parent in itertools.islice(parents, _MUTATIONS)]
        drawn = [self.space.draw(self.random) for _ in range(_FRESH_DRAWS)]
        valid = list(filter(self.space.allows, dict.fromkeys([*mutants, *drawn])))
        yield from valid
        if set(valid).isdisjoint(drawn) and (found := self.space.sample(self.random)):
            yield found  # in a space too sparse for blind draws

    def _mutate(self, parent: Configuration) -> Configuration:
        """Change up to three choices at once, since constraints often tie them together."""
        child = list(parent)
        for axis in self.random.choices(self._free, k=self.random.choice((1, 1, 2, 2, 3))):
            child[axis] = self._moved(self.space.dimensions[axis], child[axis])
        return tuple(child)

    def _moved(self, dimension: Dimension, value: Any) -> Any:
        if dimension.scale == "list":
            return self.random.choice(dimension.values)
        step = self.random.gauss(0, self.random.choice((0.02, 0.1, 0.3)))
        moved = dimension.at(dimension.position(value) + step)
        if isinstance(dimension.values, range):  # round sizes are often the fast ones, and are rare
            unit = 1 << self.random.randrange(max(moved.bit_length(), 1))
            if (rounded := round(moved / unit) * unit) in dimension.values:
                return rounded
        return moved

    def _matrix(self, configurations: list[Configuration]) -> Array:
        return np.array([self._encoded(configuration) for configuration in configurations])

    def _encode(self, configuration: Configuration) -> Array:
        return np.concatenate([self._columns(*pair) for pair in enumerate(configuration)])

    def _encode_value(self, axis: int, value: Any) -> Array:
        groups = _features(self.space.dimensions[axis], value)
        return np.array([column for group in groups for column in group], dtype=float)


def _features(dimension: Dimension, value: Any) -> list[list[float]]:
    """A value's features, by which two can be alike: near in order, equal, or equally aligned."""
    count = len(dimension.values)
    if count <= 2:
        return [[dimension.position(value)]]
    groups = []
    if dimension.is_ordered or count > _MAX_ONE_HOT:
        groups.append([2 * dimension.position(value)])
    if dimension.scale == "list" and count <= _MAX_ONE_HOT:
        groups.append([0.5 * (value == other) for other in dimension.values])
    if isinstance(dimension.values, range) or all(type(v) is int for v in dimension.values):
        groups.append([0.25 * (value % (2 << power) == 0) for power in range(6)])
        groups.append([0.5 * (value.bit_count() == 1)])
    return groups


def _scores(costs: Iterable[float | None]) -> Array:
    """Ranks on a normal scale, with failures last: no unit, sign or outlier sways the model."""
    values = np.array([np.inf if cost is None else cost for cost in costs])
    scores: Array = special.ndtri((stats.rankdata(values) - 0.5) / len(values))
    return scores
