"""Placing a subject: baselines, a search, and for a real model the timing of the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ck import CkError, Context
from ck_placement.baselines import baselines, estimator, infeasible_baselines
from ck_placement.measuring import Stopwatch
from ck_placement.problem import Placement
from ck_placement.record import Candidate, SearchResult
from ck_placement.search import Objective, Search, Strategy
from ck_placement.strategies.default import Default
from ck_placement.subjects import Subject

_FINALISTS = 3


@dataclass(frozen=True)
class Placer:
    strategy: type[Strategy]
    objective: Objective
    seed: int
    time_limit_s: float
    budget: int | None
    measures: bool

    def __post_init__(self) -> None:
        if not 0 < self.time_limit_s < math.inf:
            raise CkError(f"--time_limit must be above 0 seconds, got {self.time_limit_s:g}")
        if self.budget is not None and self.budget < 1:
            raise CkError(f"--budget must be at least 1, got {self.budget}")
        if self.seed < 0:
            raise CkError(f"--seed cannot be negative, got {self.seed}")
        if self.measures and self.objective != "step_time":
            raise CkError(f"--measure times steps, so it cannot judge {self.objective}")

    def place(self, context: Context, subject: Subject) -> SearchResult:
        problem, trainer, stopwatch = subject.problem, subject.trainer, None
        if trainer and self.objective == "step_time":
            stopwatch = Stopwatch(problem, trainer, context.reporter)
        predict = estimator(problem, self.objective)
        with context.reporter.progress("Searching"):
            search = self._search(
                subject, stopwatch.cost if stopwatch and self.measures else predict
            )
        finds = _named_finds(search, self.strategy.name, _FINALISTS if stopwatch else 1)
        candidates = {
            name: Candidate(placement, predict(placement), is_baseline=name not in finds)
            for name, placement in {**search.baselines, **finds}.items()
        }
        if stopwatch:
            candidates = stopwatch.time_all(candidates)
        best = self._chosen(candidates)
        for name, reason in infeasible_baselines(problem, self.objective).items():
            candidates[name] = Candidate((), math.inf, is_baseline=True, error=reason)
        return SearchResult(
            problem,
            self.objective,
            self.strategy.name,
            self.seed,
            candidates,
            best,
            search.history,
            trainer.provenance if trainer else {},
        )

    def _search(self, subject: Subject, cost: Callable[[Placement], float]) -> Search:
        budget = self.budget or math.inf
        search = Search(subject.problem, self.objective, cost, self.seed, self.time_limit_s, budget)
        search.baselines = baselines(subject.problem, self.objective, subject.expert)
        self.strategy().run(search)
        if not search.leaders and self.strategy is not Default:
            raise CkError(
                f"{self.strategy.name} found no placement that works, "
                f"in {len(search.history):,} evaluations",
                hint="raise --time_limit or --budget, or use the default --strategy",
            )
        return search

    def _chosen(self, candidates: Mapping[str, Candidate]) -> str:
        """The answer's name. Any strategy but the default gets its own find, to be judged by."""
        names = [n for n, c in candidates.items() if self.strategy is Default or not c.is_baseline]
        best = min(names, key=lambda name: candidates[name].rank)
        if error := candidates[best].error:
            raise CkError(f"{best} is ruled out: {error}", hint="use the default --strategy")
        return best


def find_strategy(context: Context, name: str) -> type[Strategy]:
    kind: type[Strategy] = context.plugins.find("ck_placement_strategies", name, "strategy")
    return kind


def _named_finds(search: Search, strategy: str, count: int) -> dict[str, Placement]:
    """The best, and the runners-up that are not just baselines again."""
    finds = [
        placement
        for rank, placement in enumerate(search.leaders)
        if rank == 0 or placement not in search.baselines.values()
    ]
    return {
        f"{strategy} search" + (f" #{rank}" if rank > 1 else ""): placement
        for rank, placement in enumerate(finds[:count], 1)
    }
