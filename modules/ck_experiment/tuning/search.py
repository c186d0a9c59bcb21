"""Searching a program's choices: their space, and measuring what a strategy proposes in it."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Collection, Mapping
from typing import Any

from ck import CkError, Entry, Reporter, as_list, as_text
from ck_experiment.measuring.recording import ActiveRecording
from ck_experiment.measuring.rounds import GoalNotReported, QuietReporter, RoundRunner
from ck_experiment.measuring.sweeps import (
    Choices,
    is_text,
    parameter_key,
    to_options,
    with_defaults,
)
from ck_experiment.measuring.versions import Version
from ck_experiment.records.points import Goal, Point
from ck_experiment.tuning.space import Configuration, Dimension, Space
from ck_experiment.tuning.strategy import Strategy, proposals
from ck_platform import ConnectionLost

# One failure may be the point's own doing, even if it takes the device down.
_TRIES = 3
_BUILT_IN = ("execution_time", "wall_time", "cpu_time", "peak_memory_mb", "instructions")


def check_single(goal: Goal, declared: Collection[str]) -> None:
    """Refuse a list of known results. Only a run can tell any other list from one long name."""
    names = as_list(goal.name)
    if len(names) > 1 and goal.name not in declared and {*names} <= {*declared, *_BUILT_IN}:
        raise _several_goals(goal)


def _several_goals(goal: Goal) -> CkError:
    [(flag, names)] = goal.flag().items()
    return CkError(
        f"a search has one goal, and the program reports no number named {names}",
        hint=f"tune for one; ck report --{flag}=A,B then shows the Pareto front of several",
    )


class Problem:
    """A search over the ``axes``, and each parameter with known values that is not ``fixed``."""

    def __init__(self, program: Entry, fixed: Choices, axes: Mapping[str, list[Any]]) -> None:
        declared = program.checked_meta().get("params", {})
        schemas = {parameter_key(name): schema for name, schema in declared.items()}
        left_open = [key for key in schemas if key not in fixed and key not in axes]
        dimensions = [
            *filter(None, (Dimension.declared(key, schemas[key]) for key in left_open)),
            *(
                Dimension.listed(key, _typed(values) if is_text(program, key) else values)
                for key, values in axes.items()
            ),
        ]
        if not dimensions:
            hint = "give a parameter an enum or both bounds, or list values with --sweep.NAME=A,B"
            raise CkError(f"{program} has nothing to search", hint=hint)
        self._texts = {key for key in axes if is_text(program, key)}
        self._fixed, self._defaults = fixed, with_defaults(program, fixed)
        values = {**dict.fromkeys(declared), **to_options(program, self._defaults).params}
        self.space = Space(dimensions, program.meta.get("constraints", ()), values, parameter_key)
        self.space.check_not_empty()
        self.searched = [d.name for d in self.space.dimensions if len(d.values) > 1]

    @property
    def default(self) -> Configuration | None:
        return self.configuration(self._defaults)

    def choices(self, configuration: Configuration) -> Choices:
        chosen = self.space.params(configuration)
        texts = {key: as_text(value) for key, value in chosen.items() if key in self._texts}
        return {**self._fixed, **chosen, **texts}

    def stated(self, choices: Choices) -> Choices:
        """The choices that a command has to spell out."""
        named = {*self._fixed, *self.searched}
        return {k: v for k, v in choices.items() if k in named or v != self._defaults.get(k)}

    def configuration(self, choices: Mapping[str, Any]) -> Configuration | None:
        """The reverse of ``choices``, or ``None`` for what lies outside the space."""
        found = tuple(
            _own_value(d, choices.get(d.name)) if d.name in self._texts else choices.get(d.name)
            for d in self.space.dimensions
        )
        return found if found in self.space else None


def _typed(values: list[Any]) -> list[Any]:
    """The values as integers if all read as such, so that a search knows that 64 follows 32."""
    with contextlib.suppress(ValueError):
        if all(str(int(value)) == value for value in values):
            return [int(value) for value in values]
    return values


def _own_value(dimension: Dimension, value: Any) -> Any:
    return next((own for own in dimension.values if as_text(own) == as_text(value)), None)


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
        if configuration == self._problem.default:
            job.point.details = {**job.point.details, "is_default": True}
        runner.measure([job])
        self.add(configuration, job.point)
        self._check_worth_going_on(runner)

    def _check_worth_going_on(self, runner: RoundRunner) -> None:
        """Stop at a misspelt goal or a lost machine, before the whole budget is spent."""
        latest = list(self.points.values())[-_TRIES:]
        failures = [runner.failures[point.id] for point in latest if point.id in runner.failures]
        is_unreported = any(isinstance(failure, GoalNotReported) for failure in failures)
        if is_unreported and "," in self._goal.name and not self.best():
            raise _several_goals(self._goal)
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
