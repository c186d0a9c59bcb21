"""Points as the sections need them: summarized once, and ranked where that is fair."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ck_experiment.records.points import Goal, Point, label, varying
from ck_experiment.report.page import Cell
from ck_experiment.statistics.summaries import Summary, number_text, summaries

_Key = TypeVar("_Key")


@dataclass
class Result:
    """A point with its summaries. ``name`` is the choices that tell it from the others."""

    point: Point
    name: str
    summaries: dict[str, Summary]
    superseded: bool = False

    def median(self, name: str) -> float:
        return float(self.summaries[name].median)  # NumPy refuses a checksum of 64 bits

    def cost(self, goal: Goal) -> float:
        return goal.cost(self.median(goal.name)) if goal.name in self.summaries else math.inf

    def cell(self, name: str) -> Cell:
        """A characteristic's median and interval, or the last value of one that is no number."""
        summary = self.summaries.get(name)
        if summary is None:
            samples = [] if self.point.error else self.point.samples
            return Cell.of(samples[-1].get(name) if samples else None)
        if not summary.ci95 or not summary.uncertainty:
            return Cell(number_text(summary.median), summary.median)
        return Cell(
            number_text(summary.median),
            summary.median,
            detail=f"±{summary.uncertainty:.1%}" if summary.uncertainty < 10 else "± wide",
            tooltip=f"95% interval: {summary.interval_text}",
        )


class Study:
    """A report's results, in the order recorded. A configuration's latest supersedes the rest."""

    def __init__(self, points: list[Point], goals: list[Goal]) -> None:
        self.goals = goals
        self.choices = varying(points)
        self.results = [Result(point, self._name(point), summaries(point)) for point in points]
        seen = set()
        for result in reversed(self.results):
            point = result.point
            scope = point.recording.id if point.has_hidden_sweep else ""
            configuration = (point.emulated, scope, label(dict(sorted(point.params.items()))))
            result.superseded = configuration in seen
            if point.samples or point.error:
                seen.add(configuration)

    def current(self, *, emulated: bool = False) -> list[Result]:
        """The results that are neither superseded nor failed, either real or emulated."""
        standing = (r for r in self.results if not r.superseded and not r.point.error)
        return [result for result in standing if result.point.emulated == emulated]

    def cohorts(self) -> Iterator[tuple[str, list[Result]]]:
        """The real results and then the emulated ones, each with the end of its charts' titles."""
        for emulated, suffix in ((False, ""), (True, " (emulated)")):
            if results := self.current(emulated=emulated):
                yield suffix, results

    def best_first(self, results: Sequence[Result]) -> list[Result]:
        return sorted(results, key=lambda result: [result.cost(goal) for goal in self.goals])

    def direction(self, name: str) -> str:
        wanted = {goal.name: "higher" if goal.maximize else "lower" for goal in self.goals}
        return f"{wanted[name]} is better" if name in wanted else ""

    def _name(self, point: Point) -> str:
        chosen = {name: point.params[name] for name in self.choices if name in point.params}
        return label(chosen) or ("defaults" if self.choices else point.recording.subject)


def having(results: Sequence[Result], *names: str) -> list[Result]:
    return [result for result in results if all(name in result.summaries for name in names)]


def best_of(results: Sequence[Result], goal: Goal) -> Result | None:
    return min(having(results, goal.name), key=lambda result: result.cost(goal), default=None)


def grouped(results: Iterable[Result], key: Callable[[Result], _Key]) -> dict[_Key, list[Result]]:
    groups: dict[_Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def some_names(results: Sequence[Result], limit: int = 3) -> str:
    names = list(dict.fromkeys(result.name for result in results))
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return "; ".join(names[:limit]) + rest
