"""The bundled search strategies."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ck_experiment.extras import require
from ck_experiment.tuning.space import Configuration, Dimension, Space
from ck_experiment.tuning.strategy import History, Strategy

if TYPE_CHECKING:
    from optuna import Trial
    from optuna.distributions import BaseDistribution

_VARIANTS = 30


class RandomSearch(Strategy):
    name = "random"

    def suggest(self, history: History) -> Configuration | None:
        return self.space.sample(self.random, history)


class Grid(Strategy):
    """Every combination in order. Ranges go from coarse to fine, so any budget spans them."""

    name = "grid"

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._remaining = self._configurations()

    def suggest(self, history: History) -> Configuration | None:
        unmeasured = (found for found in self._remaining if found not in history)
        return next(unmeasured, None) or self.space.sample(self.random, history)

    def _configurations(self) -> Iterator[Configuration]:
        ranges = [len(d.values) for d in self.space.dimensions if d.scale != "list"]
        for level in range(min(max(ranges, default=1).bit_length(), 16)):
            yield from self.space.walk(functools.cache(functools.partial(_thinned, 2 << level)))


def _thinned(intervals: int, dimension: Dimension) -> Sequence[Any]:
    if dimension.scale == "list" or len(dimension.values) <= intervals:
        return dimension.values
    return list(dict.fromkeys(dimension.at(step / intervals) for step in range(intervals + 1)))


class Optuna(Strategy):
    """Optuna's TPE. When it asks for an invalid or measured point, it gets a new one nearby."""

    name = "optuna"

    def __init__(self, space: Space, seed: int) -> None:
        require("--strategy=optuna", optuna="optuna>=4")
        import optuna

        super().__init__(space, seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=self.random.getrandbits(32))
        self._study = optuna.create_study(sampler=sampler)
        self._distributions = {d.name: _distribution(d) for d in space.dimensions}
        self._told = 0

    def suggest(self, history: History) -> Configuration | None:
        from optuna.trial import TrialState

        for configuration, cost in list(history.items())[self._told :]:
            state = TrialState.PRUNED if cost is None else TrialState.COMPLETE
            self._study.tell(self._force(configuration), cost, state)
        self._told = len(history)
        trial = self._study.ask(self._distributions)
        self._study.tell(trial, state=TrialState.FAIL)  # TPE learns only from what is measured
        wanted = tuple(d.at(_position(d, trial)) for d in self.space.dimensions)
        usable = (c for c in self._around(wanted) if c not in history and self.space.allows(c))
        return next(usable, None) or self.space.sample(self.random, history)

    def _around(self, wanted: Configuration) -> Iterator[Configuration]:
        """The wanted configuration, then variants with ever more values drawn anew."""
        yield wanted
        for count in range(1, len(wanted)):
            for _ in range(_VARIANTS):
                axes = self.random.sample(range(len(wanted)), count)
                drawn = self.space.draw(self.random)
                yield tuple(drawn[i] if i in axes else value for i, value in enumerate(wanted))

    def _force(self, configuration: Configuration) -> Trial:
        pairs = zip(self.space.dimensions, configuration, strict=True)
        self._study.enqueue_trial(
            {d.name: d.values.index(v) if d.scale == "list" else d.position(v) for d, v in pairs}
        )
        return self._study.ask(self._distributions)


def _distribution(dimension: Dimension) -> BaseDistribution:
    """Optuna's distribution: over indexes for a list, and over positions for a range."""
    from optuna import distributions

    if dimension.scale != "list":
        return distributions.FloatDistribution(0, 1)
    if dimension.is_ordered:
        return distributions.IntDistribution(0, len(dimension.values) - 1)
    return distributions.CategoricalDistribution(range(len(dimension.values)))


def _position(dimension: Dimension, trial: Trial) -> float:
    value: float = trial.params[dimension.name]
    return (value + 0.5) / len(dimension.values) if dimension.scale == "list" else value
