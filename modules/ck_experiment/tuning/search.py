"""Measuring what a strategy proposes, one point at a time."""

from __future__ import annotations

import statistics

from ck import Reporter
from ck_experiment.measuring.recording import ActiveRecording, Version
from ck_experiment.measuring.rounds import GoalNotReported, QuietReporter, RoundRunner
from ck_experiment.records.points import Point
from ck_experiment.tuning.problem import Problem
from ck_experiment.tuning.space import Configuration
from ck_experiment.tuning.strategy import Strategy, proposals
from ck_platform import ConnectionLost

# One failure may be the point's own doing, even if it takes the device down.
_TRIES = 3


class Search:
    """Runs a strategy. ``points`` holds every evaluation in order, resumed ones first."""

    def __init__(self, problem: Problem, active: ActiveRecording, version: Version) -> None:
        self._problem, self._active, self._version = problem, active, version
        self._goal = active.settings.goal
        self._history: dict[Configuration, float | None] = {}
        self.points: dict[Configuration, Point] = {}

    def run(self, strategy: Strategy, budget: int, reporter: Reporter) -> None:
        active = self._active
        due = self._recall() + list(filter(None, [self._problem.default]))
        if self.points:
            reporter.note(f"Keeping {len(self.points)} points that are already measured")
        with (
            RoundRunner(active.settings, active.recorder, QuietReporter(reporter)) as runner,
            reporter.progress("Tuning") as bar,
        ):
            for configuration in due:
                if configuration not in self.points and len(self.points) < budget:
                    self._measure(runner, configuration)
            for configuration in proposals(strategy, self._history, budget):
                self._measure(runner, configuration)
                best = self.best()
                detail = f"best {self._goal.name} {self.value(best):.4g}" if best else ""
                bar.update(len(self.points), budget, detail)

    def best(self) -> Point | None:
        ranked = {found: cost for found, cost in self._history.items() if cost is not None}
        return self.points[min(ranked, key=ranked.__getitem__)] if ranked else None

    def ranked(self, configuration: Configuration | None) -> Point | None:
        """A configuration's point, if it can be compared with the best."""
        if configuration is None or self._history.get(configuration) is None:
            return None
        return self.points[configuration]

    def value(self, point: Point) -> float:
        """A point's median, so that one lucky run decides nothing."""
        return statistics.median(point.values(self._goal.name))

    def _recall(self) -> list[Configuration]:
        """Take over the finished points of the recording, and return those that were cut short."""
        unfinished = []
        for point in self._active.earlier.values():
            if (configuration := self._problem.configuration(point.params)) is None:
                continue
            if point.complete:
                self.add(configuration, point)
            else:
                unfinished.append(configuration)
        return unfinished

    def _measure(self, runner: RoundRunner, configuration: Configuration) -> None:
        job = self._active.job(self._version, self._problem.choices(configuration))
        runner.measure([job])
        self.add(configuration, job.point)
        self._check_worth_going_on(runner)

    def _check_worth_going_on(self, runner: RoundRunner) -> None:
        """Stop at a misspelt goal or a lost machine, before the whole budget is spent."""
        latest = list(self.points.values())[-_TRIES:]
        failures = [runner.failures[point.id] for point in latest if point.id in runner.failures]
        if len(failures) < _TRIES:
            return
        if len(self.points) == _TRIES and all(isinstance(f, GoalNotReported) for f in failures):
            raise failures[-1]
        if all(isinstance(failure, ConnectionLost) for failure in failures):
            for point in latest:  # so that they use none of a resumed search's budget
                self._active.recorder.update(point, complete=False)
            hint = f"{self._active.experiment} keeps what was measured; --resume does the rest"
            raise ConnectionLost(failures[0].message, hint=hint)

    def add(self, configuration: Configuration, point: Point) -> None:
        """Add a point to the history. Emulated ones rank only while there is no real one."""
        self.points[configuration] = point
        measured = bool(point.values(self._goal.name))
        self._history[configuration] = self._goal.cost(self.value(point)) if measured else None
        emulated = [found for found, other in self.points.items() if other.emulated]
        if emulated and any(not (p.emulated or p.error) for p in self.points.values()):
            self._history.update(dict.fromkeys(emulated))
