"""Timing placements of a real model, and checking their loss."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from dataclasses import replace

from ck import CkError, Reporter
from ck_placement.problem import Placement, Problem
from ck_placement.record import Candidate
from ck_placement.simulator import Simulator
from ck_placement.trainer import Trainer

_ROUNDS = 3
# Devices add in different orders, so their float32 losses agree only so far.
_LOSS_TOLERANCE = 1e-4


class Stopwatch:
    def __init__(self, problem: Problem, trainer: Trainer, reporter: Reporter) -> None:
        self._problem = problem
        self._trainer = trainer
        self._reporter = reporter
        self._simulator = Simulator(problem)
        self._costs: dict[Placement, float] = {}

    def step_ms(self, placement: Placement) -> float:
        expected_ms = self._simulator.step_time(placement)
        return self._trainer.step_ms(self._problem.named(placement), expected_ms)

    def cost(self, placement: Placement) -> float:
        """A placement's time, measured once for a search, and infinite if the run fails."""
        if placement not in self._costs:
            try:
                self._costs[placement] = self.step_ms(placement)
            except CkError as error:
                self._reporter.warn(f"a placement could not be measured: {error.message}")
                self._costs[placement] = math.inf
        return self._costs[placement]

    def time_all(self, candidates: Mapping[str, Candidate]) -> dict[str, Candidate]:
        """Time the candidates that train to the first one's loss.

        Each round runs them in a new order, so that drift favours none.
        """
        placements = list(dict.fromkeys(candidate.placement for candidate in candidates.values()))
        times: dict[Placement, list[float]] = {placement: [] for placement in placements}
        turns = [turn for _ in range(_ROUNDS) for turn in random.sample(placements, len(times))]
        with self._reporter.progress("Measuring") as bar:
            errors = self._wrong_answers(placements)
            for done, placement in enumerate(turns, 1):
                if placement not in errors:
                    times[placement].append(self.step_ms(placement))
                bar.update(done, len(turns))
        return {
            name: replace(
                one, measured_ms=times[one.placement], error=errors.get(one.placement, "")
            )
            for name, one in candidates.items()
        }

    def _wrong_answers(self, placements: list[Placement]) -> dict[Placement, str]:
        expected, errors = self._trainer.loss(self._problem.named(placements[0])), {}
        for placement in placements[1:]:
            try:
                loss = self._trainer.loss(self._problem.named(placement))
            except CkError as error:
                errors[placement] = error.message
                continue
            if not math.isclose(loss, expected, rel_tol=_LOSS_TOLERANCE, abs_tol=_LOSS_TOLERANCE):
                errors[placement] = f"it trained to a loss of {loss:.6g}, not {expected:.6g}"
        return errors
