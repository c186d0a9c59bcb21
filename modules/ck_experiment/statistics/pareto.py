"""The points that no other point beats in every goal."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from ck_experiment.records.points import Goal, Point


def costs(point: Point, goals: Sequence[Goal]) -> tuple[float, ...] | None:
    """A point's medians, turned so that less is better. ``None`` if it lacks one, or failed."""
    medians = ((goal, point.median(goal.name)) for goal in goals)
    found = tuple(goal.cost(median) for goal, median in medians if median is not None)
    return found if len(found) == len(goals) else None


def front(points: Sequence[Point], goals: Sequence[Goal]) -> list[Point]:
    """The Pareto front, best first. It has emulated points only if no real one has the goals."""
    scored = [(cost, point) for point in points if (cost := costs(point, goals))]
    scored = [(cost, point) for cost, point in scored if not point.emulated] or scored
    kept: list[tuple[tuple[float, ...], Point]] = []
    # In this order only an earlier point can beat a later one; with two goals, the last one kept.
    for cost, point in sorted(scored, key=operator.itemgetter(0)):
        others = kept[-1:] if len(goals) <= 2 else reversed(kept)
        if not any(other != cost and all(map(operator.le, other, cost)) for other, _ in others):
            kept.append((cost, point))
    return [point for _, point in kept]
