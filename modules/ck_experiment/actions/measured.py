"""The result of the commands that record points, and its tables."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import Reporter, Table
from ck_experiment.analysis.verdicts import Comparison
from ck_experiment.records.points import Goal, Point, varying
from ck_experiment.statistics.summaries import (
    Summary,
    is_routine,
    number_text,
    summaries,
    with_unit,
)

_SHOWN_FAILURES = 5


@dataclass(frozen=True)
class Measured:
    """A point. ``units`` has a case's ``unit`` and which way is ``better``, by characteristic."""

    id: str
    params: dict[str, Any]
    statistics: dict[str, Summary]
    machine: str
    emulated: bool
    error: str
    warnings: list[str]
    subject: str
    units: dict[str, dict[str, str]]
    counted: str
    """How its instructions were counted, if they were."""
    commit: str

    @classmethod
    def of(cls, point: Point) -> Measured:
        units, counted = point.details.get("units", {}), point.details.get("counted", "")
        facts = point.machine, point.emulated, point.error, point.warnings, point.recording.subject
        return cls(point.id, point.params, summaries(point), *facts, units, counted, point.commit)


@dataclass(frozen=True)
class Recorded:
    """The points of one recording."""

    experiment: str
    recording: str
    _goals: Sequence[Goal]
    _points: list[Point]

    @property
    def points(self) -> list[Point]:
        return self._points

    def table(self, measured: Sequence[Measured]) -> Iterator[Table]:
        goals = [goal.name for goal in self._goals]
        if len(measured) > 1 or any(point.case for point in self.points):
            yield self._by_point(measured, goals)
        elif measured and (statistics := measured[0].statistics):
            rows = [
                (with_unit(name), summary.n, *_cells(summary))
                for name, summary in statistics.items()
                if name in goals or not is_routine(name, (summary.min, summary.mean))
            ]
            yield Table(("Result", "runs", "Median", "95% interval"), rows)

    def _by_point(self, measured: Sequence[Measured], goals: list[str]) -> Table:
        first = self.points[0]
        names = varying(self.points) or [k for k, v in first.params.items() if v == first.case]
        machines = ["machine"] * (len({point.machine for point in measured} - {""}) > 1)
        counters = first.recording.details.get("protocol", {}).get("counters", ())
        shown = list(dict.fromkeys([*goals, *(name.replace("-", "_") for name in counters)]))
        rows = [
            (
                point.id,
                *(point.params.get(name) for name in names),
                *(point.machine for _ in machines),
                max((summary.n for summary in point.statistics.values()), default=""),
                *(cell for name in shown for cell in _cells(point.statistics.get(name))),
                "failed" if point.error else "emulated" if point.emulated else "",
            )
            for point in measured
        ]
        columns = (text for name in shown for text in (f"Median {with_unit(name)}", "95% interval"))
        return Table(("Point", *names, *machines, "runs", *columns, ""), rows)

    def warn(self, reporter: Reporter) -> None:
        warnings = ((text.partition(":")[0], text, p) for p in self.points for text in p.warnings)
        for warning in _one_of_each_kind(warnings, varying(self.points)):
            reporter.warn(warning)

    def failure(self, failed: Sequence[Point]) -> str:
        messages = ((point.cause, point.error, point) for point in failed)
        causes = _one_of_each_kind(messages, varying(self.points))[:_SHOWN_FAILURES]
        return "\n".join([f"{len(failed)} of {len(self.points)} points failed:", *causes])


@dataclass(frozen=True)
class Benchmarked:
    """``experiment`` and ``recording`` are the first of ``recordings``: one for each program."""

    experiment: str
    recording: str
    points: list[Measured]
    comparison: Comparison | None
    recordings: list[Recorded]
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of ``--commits`` that could not be measured was passed over."""
    _is_past: bool = False

    @classmethod
    def of(cls, recordings: list[Recorded], comparison: Comparison | None = None) -> Benchmarked:
        points = [Measured.of(point) for each in recordings for point in each.points]
        return cls(
            recordings[0].experiment, recordings[0].recording, points, comparison, recordings
        )

    def view(self) -> Iterator[object]:
        if self._is_past:
            commits = len({point.commit for point in self.points})
            yield f"{commits} commits have results, and {len(self.skipped)} were skipped."
            for experiment in dict.fromkeys(each.experiment for each in self.recordings):
                yield f"Next: ck history {shlex.quote(experiment)}"
            return
        measured = iter(self.points)
        for each in self.recordings:
            own = [next(measured) for _ in each.points]
            # A comparison of cases already has a row for each.
            if not (self.comparison and all(point.case for point in each.points)):
                yield from [own[0].subject] if self.recordings[1:] else ()
                yield from each.table(own)
        if any(point.emulated for point in self.points):
            yield "Emulated timings say nothing of a device."
        yield from (
            f"Instructions are from {way}."
            for way in sorted({p.counted for p in self.points} - {""})
        )
        yield from self.comparison.view() if self.comparison else ()
        yield f"Recorded in {', '.join(dict.fromkeys(each.experiment for each in self.recordings))}"


def _cells(summary: Summary | None) -> tuple[str, str]:
    return (number_text(summary.median), summary.interval_text) if summary else ("", "")


def _one_of_each_kind(
    messages: Iterable[tuple[str, str, Point]], names: Sequence[str]
) -> list[str]:
    """One line for each kind of message, saying by the choices ``names`` where it arose."""
    kinds: dict[str, list[tuple[Point, str]]] = {}
    for kind, text, point in messages:
        kinds.setdefault(kind, []).append((point, text))
    lines = []
    for (point, text), *more in kinds.values():
        where = point.label(names) + (f" (and {len(more)} more)" if more else "")
        lines.append(f"{where}: {text}" if where else text)
    return lines
