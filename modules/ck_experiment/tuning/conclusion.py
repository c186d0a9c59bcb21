"""What a search has found, and how far to trust it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import CkError, Context, Table
from ck_experiment.measuring.session import Session
from ck_experiment.measuring.sweeps import Choices
from ck_experiment.records.points import Goal, Point, label
from ck_experiment.statistics.summaries import number_text
from ck_experiment.tuning.commands import confirm_command, install_commands
from ck_experiment.tuning.problem import Problem
from ck_experiment.tuning.search import Search


@dataclass(frozen=True)
class Scored:
    id: str
    params: dict[str, Any]
    value: float


@dataclass(frozen=True)
class Tuned:
    """``default`` is ``None`` if the defaults lie outside the space, or failed."""

    experiment: str
    recording: str
    best: Scored
    default: Scored | None
    evaluations: int
    failed: int
    emulated: bool
    install: list[str]
    confirm: str
    _goal: Goal = field(default_factory=Goal)
    _searched: Sequence[str] = ()

    def view(self) -> Iterator[object]:
        shown = {"Best": self.best, **({"Default": self.default} if self.default else {})}
        rows = [(name, *(s.params.get(name) for s in shown.values())) for name in self._searched]
        rows.append((self._goal.name, *(number_text(scored.value) for scored in shown.values())))
        yield Table(("", *shown), rows)
        if self.default == self.best:
            yield "Nothing beat the defaults."
        elif self.default and self.default.value:
            change = (self.best.value - self.default.value) / abs(self.default.value)
            yield f"{self._goal.name} is {change:+.1%} from the defaults."
        if self.emulated:
            yield "Emulated timings say nothing of a device."
        failed = f", of which {self.failed} failed" if self.failed else ""
        yield f"Recorded {self.evaluations} evaluations in {self.experiment}{failed}"
        if self.default != self.best:
            yield f"The best of many is partly luck. Confirm it with:\n  {self.confirm}"
        if self.install:
            yield "\n  ".join(["Install it with:", *self.install])


def conclude(context: Context, session: Session, problem: Problem, search: Search) -> Tuned:
    def searched(point: Point) -> Choices:
        return {name: point.params.get(name) for name in problem.searched}

    def scored(point: Point) -> Scored:
        return Scored(point.id, point.params, search.value(point))

    goal, points = session.protocol.goal, list(search.points.values())
    failed = [point for point in points if point.error]
    cause = f"the first at {label(searched(failed[0]))}: {failed[0].error}" if failed else ""
    if (best := search.best()) is None:
        raise CkError(
            f"all {len(points)} points failed, {cause}" if failed else "nothing was tried"
        )
    default = search.ranked(problem.default)
    if failed:
        context.reporter.warn(f"{len(failed)} of {len(points)} points failed, {cause}")
    for warning in _doubts(session, points, best, default):
        context.reporter.warn(warning)
    return Tuned(
        str(session.experiment),
        session.recording.id,
        scored(best),
        scored(default) if default else None,
        len(points),
        len(failed),
        best.emulated,
        list(install_commands(context, best)),
        confirm_command(
            problem.stated(best.params), default, session.recording.subject, goal.flag()
        ),
        goal,
        problem.searched,
    )


def _doubts(
    session: Session, points: list[Point], best: Point, default: Point | None
) -> Iterator[str]:
    goal = session.protocol.goal
    yield from best.warnings
    if not best.emulated and any(point.emulated for point in points):
        yield "emulated points are not ranked with real ones"
    if default and default is not best:
        winner, usual = (map(goal.cost, point.values(goal.name)) for point in (best, default))
        if max(winner) > min(usual):
            yield "the winner's runs overlap those of the defaults, so its lead may be noise"
