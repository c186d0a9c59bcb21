"""The default strategy: measure whatever a model of the costs expects to improve on them most."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special, stats

from ck_experiment.tuning.space import Configuration, Dimension, Space
from ck_experiment.tuning.strategy import History, Strategy

Array = NDArray[np.float64]

_FIRST_DRAWS = (4, 12)  # one more than the dimensions, within these bounds
_MAX_MODELLED = 300
_REFIT_GROWTH = 1.15
_PARENTS = 8
_MUTATIONS = 200
_FRESH_DRAWS = 50
_CARRIED_OVER = 300
_MAX_ONE_HOT = 64

# Normal priors on logarithms, as (mean, deviation). Weights are relative to 1 / groups.
_WEIGHT_PRIOR = (0.0, 1.5)
_VARIANCE_PRIOR = (0.0, 1.0)
_NOISE_PRIOR = (-5.0, 1.5)
_FIT_ITERATIONS = 20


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
        features = np.array([*map(self._encoded, measured)])
        if len(history) >= self._fitted_at * _REFIT_GROWTH:
            self._model.fit(features, scores)
            self._fitted_at = len(history)
        offered = dict.fromkeys([*self._promising, *self._newcomers(measured[:_PARENTS])])
        if not (candidates := [candidate for candidate in offered if candidate not in history]):
            return []
        unknown = np.array([*map(self._encoded, candidates)])
        expected = self._model.improvement(features, scores, unknown)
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


class GaussianProcess:
    """Matérn 5/2 over weighted distances. ``groups`` numbers each feature's weight."""

    def __init__(self, groups: list[int]) -> None:
        self._groups = np.array(groups)
        count = max(groups) + 1
        priors = np.array([*[_WEIGHT_PRIOR] * count, _VARIANCE_PRIOR, _NOISE_PRIOR])
        priors[:count, 0] -= np.log(count)
        self._mean, self._deviation = priors.T
        self._logs: Array = self._mean.copy()

    def fit(self, features: Array, costs: Array) -> None:
        """Choose the most probable weights, variance and noise."""
        self._logs = optimize.minimize(
            self._surprise,
            self._logs,
            args=(features, costs),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(self._mean - 6, self._mean + 6),
            options={"maxiter": _FIT_ITERATIONS},
        ).x

    def improvement(self, features: Array, costs: Array, candidates: Array) -> Array:
        """By how much each candidate is expected to beat the best cost."""
        scales, variance, noise = self._unpack(self._logs)
        known, unknown = features * scales, candidates * scales
        covariance = variance * _matern(_distances(known, known))
        lower = linalg.cholesky(covariance + noise * np.eye(len(costs)), lower=True)
        whitening = linalg.solve_triangular(lower, np.eye(len(costs)), lower=True)
        projected = variance * _matern(_distances(unknown, known)) @ whitening.T
        spread = np.sqrt(np.maximum(variance - np.einsum("ij,ij->i", projected, projected), 1e-12))
        z = (costs.min() - projected @ (whitening @ costs)) / spread
        expected: Array = spread * (z * special.ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        return expected

    def _unpack(self, logs: Array) -> tuple[Array, float, float]:
        return np.exp(logs[self._groups] / 2), np.exp(logs[-2]), np.exp(logs[-1])

    def _surprise(self, logs: Array, features: Array, costs: Array) -> tuple[float, Array]:
        """The negative log posterior of the settings, and its gradient."""
        scales, variance, noise = self._unpack(logs)
        scaled, identity = features * scales, np.eye(len(costs))
        distances = _distances(scaled, scaled)
        signal = variance * _matern(distances)
        factor = linalg.cho_factor(signal + noise * identity, lower=True)
        inverse = linalg.cho_solve(factor, identity)
        alpha = inverse @ costs
        slope = (inverse - np.outer(alpha, alpha)) / 2  # with respect to the covariance
        pull = slope * variance * (-5 / 6) * (1 + distances) * np.exp(-distances)
        by_feature = 2 * (pull.sum(1) @ scaled**2 - (scaled * (pull @ scaled)).sum(0))
        by_group = np.bincount(self._groups, by_feature)
        gradient = np.array([*by_group, (slope * signal).sum(), noise * slope.trace()])
        z = (logs - self._mean) / self._deviation
        value = costs @ alpha / 2 + np.log(factor[0].diagonal()).sum() + z @ z / 2
        return float(value), gradient + z / self._deviation


def _distances(left: Array, right: Array) -> Array:
    """Euclidean, times the root of 5 that the kernel needs."""
    squares = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T
    distances: Array = np.sqrt(5 * np.maximum(squares, 0))
    return distances


def _matern(distances: Array) -> Array:
    return (1 + distances + distances**2 / 3) * np.exp(-distances)
