"""The default strategy: good starts, a proof if the problem is small, and else annealing."""

from __future__ import annotations

import heapq
import itertools
import math
import random
import time
from collections.abc import Iterable, Iterator

from ck_placement.baselines import baselines, estimator
from ck_placement.feasibility import any_placement
from ck_placement.problem import Placement, Problem
from ck_placement.search import Search, Strategy
from ck_placement.strategies.annealing import anneal
from ck_placement.strategies.balancing import balance
from ck_placement.strategies.cuts import contiguous_cuts
from ck_placement.strategies.exhaustive import BranchAndBound
from ck_placement.strategies.hypergraph import Hypergraph

_PATIENCE = 40
"""Coolings in a row without a gain, after which the answer counts as settled."""
_LEAST_GAIN = 2e-4
_FINALISTS = 4
_SPARE_SHARE = 0.05
"""Of the time limit, for whatever is under way when the time runs out."""


class Default(Strategy):
    """The default strategy. It counts moves, not seconds, so one seed gives one answer."""

    name = "default"

    def run(self, search: Search) -> None:
        attempt = _Attempt(search)
        attempt.start()
        attempt.refine()
        attempt.finish()


class _Attempt:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._rng = random.Random(search.seed)
        self._graph = Hypergraph(search.problem)
        self._estimate = estimator(search.problem, search.objective)
        self._finds: dict[Placement, float] = {}
        self._evaluated = set(search.leaders)
        self._seconds = search.seconds_left
        self._evaluation_s = 0.0

    def start(self) -> None:
        problem, objective = self._search.problem, self._search.objective
        for placement in (self._search.baselines or baselines(problem, objective)).values():
            self._keep(placement)
        if not self._finds:
            self._keep(any_placement(problem))
        self._show_progress()
        for placement in contiguous_cuts(self._graph, objective, self._rng):
            self._keep(placement)
            if self._must_stop():
                break
        self._show_progress()

    def refine(self) -> None:
        """Anneal again: mostly from the best find, and else from any, to escape its valley."""
        if self._must_stop() or self._finds[self._best] == 0:
            return
        self._cool(self._best)
        prover = BranchAndBound(self._graph, self._search.objective, self._estimate)
        placement, is_proved = prover.improve(self._best, self._must_stop)
        self._keep(placement)
        fruitless = 0
        while not is_proved and fruitless < _PATIENCE and not self._must_stop():
            to_beat = self._finds[self._best] * (1 - _LEAST_GAIN)
            self._cool(self._rng.choice(list(self._finds)) if fruitless % 3 == 2 else self._best)
            fruitless = 0 if self._finds[self._best] < to_beat else fruitless + 1

    def finish(self) -> None:
        """Evaluate the best finds, several in case a measurement disagrees with the estimates."""
        self._evaluate(self._best)
        self._try(sorted(self._finds, key=self._finds.__getitem__)[:_FINALISTS])
        if self._search.leaders.get(self._best) != self._finds[self._best]:
            self._try(self._search.baselines.values())
            self._climb()

    def _climb(self) -> None:
        """Try the leader's neighbours, in the order of estimates that have proved wrong."""
        search, leader = self._search, None
        while search.leaders and not search.is_over and leader != next(iter(search.leaders)):
            leader = next(iter(search.leaders))
            untried = (p for p in _neighbours(search.problem, leader) if p not in self._evaluated)
            in_time = itertools.takewhile(lambda _: not search.is_over, untried)
            self._try(heapq.nsmallest(_FINALISTS, in_time, key=self._estimate))

    def _try(self, placements: Iterable[Placement]) -> None:
        for placement in placements:
            if not self._search.is_over:
                self._evaluate(placement)

    @property
    def _best(self) -> Placement:
        return min(self._finds, key=self._finds.__getitem__)

    def _cool(self, start: Placement) -> None:
        if self._search.objective == "throughput":
            self._keep(balance(self._graph, start, self._rng, self._must_stop))
        else:
            self._keep(anneal(self._graph, start, self._rng, self._must_stop, self._estimate))
        self._show_progress()

    def _keep(self, placement: Placement) -> None:
        if placement not in self._finds and self._search.problem.is_feasible(placement):
            self._finds[placement] = self._estimate(placement)

    def _show_progress(self) -> None:
        """Report the best find so far. A budget is saved for the finalists."""
        if self._search.budget == math.inf:
            self._evaluate(self._best)

    def _evaluate(self, placement: Placement) -> None:
        if placement not in self._evaluated and len(self._search.history) < self._search.budget:
            self._evaluated.add(placement)
            started = time.monotonic()
            self._search.evaluate(placement)
            self._evaluation_s = time.monotonic() - started

    def _must_stop(self) -> bool:
        """Whether only the finalists' time is left: half, if nothing tells how long they take."""
        if self._seconds == math.inf:
            return False
        needed_s = _FINALISTS * self._evaluation_s if self._search.budget == math.inf else math.inf
        spare_s = min(needed_s + _SPARE_SHARE * self._seconds, self._seconds / 2)
        return self._search.seconds_left <= max(spare_s, 0)


def _neighbours(problem: Problem, placement: Placement) -> Iterator[Placement]:
    """The feasible placements that move one group at most."""
    for group, allowed in enumerate(problem.allowed):
        moved = ((*placement[:group], device, *placement[group + 1 :]) for device in allowed)
        yield from filter(problem.is_feasible, moved)
