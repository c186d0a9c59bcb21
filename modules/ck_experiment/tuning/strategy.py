"""What a search strategy is, and the loop that keeps any of them to the rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from random import Random
from typing import ClassVar

from ck_experiment.tuning.space import Configuration, Space

# The cost of each configuration so far, in order. Less is better, and one that failed has None.
History = Mapping[Configuration, float | None]

_PATIENCE = 20


class Strategy(ABC):
    """Chooses what to measure next. Its only source of chance must be ``self.random``."""

    name: ClassVar[str]

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.random = Random(seed)

    @abstractmethod
    def suggest(self, history: History) -> Configuration | None:
        """The next configuration, or ``None`` to stop. After an unusable one, it is asked again.

        The history may hold configurations that it never suggested: the defaults, and those of
        the search that this one resumes.
        """


def proposals(strategy: Strategy, history: History, budget: int) -> Iterator[Configuration]:
    """Valid, new configurations, each of which the caller measures and adds to ``history``."""
    while len(history) < budget and (configuration := _next(strategy, history)) is not None:
        yield configuration


def _next(strategy: Strategy, history: History) -> Configuration | None:
    for _ in range(_PATIENCE):
        if (suggested := strategy.suggest(history)) is None:
            return None
        if (configuration := tuple(suggested)) not in history and configuration in strategy.space:
            return configuration
    return strategy.space.sample(strategy.random, history)
