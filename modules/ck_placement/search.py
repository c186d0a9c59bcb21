"""What a placement strategy is, and the bookkeeping that all of them share."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from ck_placement.problem import Placement, Problem

Objective = Literal["step_time", "throughput"]

_KEPT = 8


@dataclass
class Search:
    """One attempt at a problem. Only what passes through ``evaluate`` can be its answer.

    ``cost`` may be a real measurement, so a strategy that works with estimates of its own
    evaluates only its finds. ``baselines`` are feasible placements that it may start from.
    """

    problem: Problem
    objective: Objective
    cost: Callable[[Placement], float]
    seed: int = 0
    time_limit_s: float = math.inf
    budget: float = math.inf
    baselines: Mapping[str, Placement] = field(default_factory=dict)

    history: list[float] = field(default_factory=list, init=False)
    """The cost of each evaluation, which is infinite for a placement that broke a rule."""
    leaders: dict[Placement, float] = field(default_factory=dict, init=False)
    """The best few, best first."""
    _started: float = field(default_factory=time.monotonic, init=False)

    @property
    def seconds_left(self) -> float:
        return self._started + self.time_limit_s - time.monotonic()

    @property
    def is_over(self) -> bool:
        return len(self.history) >= self.budget or self.seconds_left <= 0

    def evaluate(self, placement: Placement) -> float:
        cost = self.cost(placement) if self.problem.is_feasible(placement) else math.inf
        self.history.append(cost)
        if cost < math.inf:
            ranked = sorted({**self.leaders, placement: cost}.items(), key=lambda pair: pair[1])
            self.leaders = dict(ranked[:_KEPT])
        return cost


class Strategy(ABC):
    """A way to search for a placement, which ``--strategy`` chooses by its ``name``."""

    name: ClassVar[str]

    @abstractmethod
    def run(self, search: Search) -> None:
        """Evaluate placements until ``search.is_over``, or until there is no more to gain."""
