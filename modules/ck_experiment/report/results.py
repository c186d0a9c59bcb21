"""Points as the sections need them: summarized once, and ranked where that is fair."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.records.points import Goal, Point, label, varying
from ck_experiment.report.page import Cell
from ck_experiment.report.values import natural
from ck_experiment.statistics.summaries import Summary, number_text, summaries
from ck_experiment.statistics.units import quantity, scale

_Key = TypeVar("_Key")


@dataclass
class Result:
    """A point with its summaries. ``name`` is the choices that tell it from the others.

    Only the results of one ``contest`` are rivals.
    """

    point: Point
    name: str
    summaries: dict[str, Summary]
    contest: tuple[str, ...]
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
        unit = unit_of(self.point, name)
        size, _ = scale(name, summary.median)
        ends = [number_text(end / size) for end in summary.ci95 or ()]
        interval = " to ".join(ends) if len(set(ends)) > 1 else ""
        return Cell(quantity(name, summary.median, unit), summary.median, interval)

    def overlaps(self, other: Result, name: str) -> bool:
        """Whether their intervals meet. A single run has only its value."""
        ours, theirs = (
            s.ci95 or (s.median,) for s in (self.summaries[name], other.summaries[name])
        )
        return ours[0] <= theirs[-1] and theirs[0] <= ours[-1]


@dataclass(frozen=True)
class Lead:
    """The ``best`` median among rivals, those ``tied`` with it, and the ``next`` after it."""

    best: Result
    tied: list[Result]
    next: Result


class Study:
    """A report's results, in the order recorded. A configuration's latest supersedes the rest.

    Points are rivals unless they differ in case, in the version of ``--against``, in the program
    of one command, or in what ``sides`` says of their recordings.
    """

    def __init__(self, points: list[Point], goals: list[Goal], sides: Mapping[str, str]) -> None:
        self.goals = goals
        cases = {k for p in points if p.case for k, value in p.params.items() if value == p.case}
        self.choices = sorted(varying(points), key=lambda choice: choice not in cases)
        shared = {p.recording.batch for p in points if p.recording.batch != p.recording.id}
        apart = {p.recording.subject for p in points if p.case or p.recording.batch in shared}
        self.results = []
        for point in points:
            subject, side = point.recording.subject, sides.get(point.recording.id, "")
            contest = (subject if subject in apart else "", point.case, version_of(point), side)
            self.results.append(Result(point, self._name(point), summaries(point), contest))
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
                yield suffix, self.by_choices(results)

    def by_choices(self, results: Iterable[Result]) -> list[Result]:
        return sorted(results, key=lambda r: [natural(r.point.params.get(c)) for c in self.choices])

    def contests(self) -> list[list[Result]]:
        """The current results, in groups of rivals."""
        groups = grouped(self.current(), lambda result: result.contest)
        return [groups[key] for key in sorted(groups, key=lambda key: [*map(natural, key)])]

    def leads(self, goal: Goal) -> Iterator[Lead]:
        """The outcome of each contest that has two results to rank."""
        for rivals in self.contests():
            ranked = sorted(having(rivals, goal.name), key=lambda result: result.cost(goal))
            if len(ranked) > 1:
                best, *rest = ranked
                yield Lead(best, [each for each in rest if each.overlaps(best, goal.name)], rest[0])

    def best_first(self, results: Sequence[Result]) -> list[Result]:
        return sorted(results, key=lambda result: [result.cost(goal) for goal in self.goals])

    def direction(self, name: str) -> str:
        wanted = {goal.name: "higher" if goal.maximize else "lower" for goal in self.goals}
        return f"{wanted[name]} is better" if name in wanted else ""

    def _name(self, point: Point) -> str:
        chosen = {name: point.params[name] for name in self.choices if name in point.params}
        return label(chosen) or ("defaults" if self.choices else point.recording.subject)


def version_of(point: Point) -> str:
    """Its side of ``--against``. A point from elsewhere may have a choice of the same name."""
    is_ours = "protocol" in point.recording.details
    return str(point.params.get(VERSION, "")) if is_ours else ""


def unit_of(point: Point, name: str) -> str:
    return str(point.details.get("units", {}).get(name, {}).get("unit", ""))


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
