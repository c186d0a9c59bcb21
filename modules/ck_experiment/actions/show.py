"""``ck show experiment``: a table of the recorded points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ck import Cid, CkError, Context, Table, action, as_text
from ck_experiment.analysis.filters import (
    characteristic_names,
    chosen_points,
    goals_named,
    statuses,
    why_empty,
)
from ck_experiment.records.experiments import MODULE
from ck_experiment.records.points import Goal, Point, label, varying
from ck_experiment.statistics.pareto import costs, front
from ck_experiment.statistics.summaries import (
    Summary,
    is_routine,
    number_text,
    summaries,
    with_unit,
)

_FACTS = ("recording", "commit", "subject", "machine")
_MAIN_CHARACTERISTICS = 2
_ERROR_WIDTH = 60


@dataclass
class Row:
    id: str
    recording: str
    subject: str
    machine: str
    params: dict[str, Any]
    statistics: dict[str, Summary]
    status: list[str]
    error: str
    warnings: list[str]
    pareto: bool
    commit: str
    dirty: bool


@dataclass
class Shown:
    """The result of ``ck show``. ``points`` holds all, whatever the table leaves out."""

    points: list[Row]
    _rows: list[Row]
    _choices: list[str]
    _characteristics: list[str]
    _remarks: list[str]

    def view(self) -> Iterator[object]:
        if self.points:
            facts = [n for n in _FACTS if len({_fact(row, n) for row in self.points}) > 1]
            shared = {n: getattr(self.points[0], n) for n in ("machine",) if n not in facts}
            taken = {*self.points[0].params, *self._choices, *self._characteristics}
            titles = {
                name: f"ck.{name}" if name == "commit" and name in taken else name
                for name in _FACTS
            }
            shared |= (
                {} if "commit" in facts else {titles["commit"]: _fact(self.points[0], "commit")}
            )
            shared |= {k: v for k, v in self.points[0].params.items() if k not in self._choices}
            subject = "" if "subject" in facts else self.points[0].subject
            shared = {k: v for k, v in shared.items() if v != "" and not is_routine(k, [v])}
            if title := f"{subject} {label(shared)}".strip():
                yield title
            measured = [
                text for name in self._characteristics for text in (with_unit(name), "95% interval")
            ]
            headers = [
                "point",
                *map(titles.__getitem__, facts),
                *self._choices,
                "runs",
                *measured,
                "notes",
            ]
            yield Table(headers, [self._cells(row, facts) for row in self._rows])
        yield from self._remarks

    def _cells(self, row: Row, facts: list[str]) -> list[str]:
        cells = [row.id, *(_fact(row, fact) for fact in facts)]
        cells += [as_text(row.params.get(name, "-")) for name in self._choices]
        cells.append(str(max((summary.n for summary in row.statistics.values()), default=0)))
        for summary in map(row.statistics.get, self._characteristics):
            cells += [number_text(summary.median), summary.interval_text] if summary else "--"
        notes = ["pareto"] * row.pareto + [word for word in row.status if word != "ok"]
        cause = row.error.partition("\n")[0][:_ERROR_WIDTH]
        return [*cells, ", ".join(notes) + (f": {cause}" if cause else "")]


@action("show", module=MODULE)
def show(
    context: Context,
    cid: Cid,
    *,
    where: Mapping[str, str] | None = None,
    characteristics: Sequence[str] = (),
    minimize: Sequence[str] = (),
    maximize: Sequence[str] = (),
    pareto: bool = False,
    limit: int = 100,
) -> Shown:
    """Show an experiment's points, each with its median and 95% interval.

    Args:
        where: Conditions on a choice, a characteristic's median, or on point, machine, subject,
            recording, commit or status: --where.tile=8,16 or '--where.execution_time=<0.5'.
        characteristics: The characteristics to show, in place of the main ones.
        minimize: Sort by these, least first, and mark the points of the Pareto front.
        maximize: As minimize, for characteristics of which more is better.
        pareto: Keep only the Pareto front.
        limit: The most rows in the table: the best, or else the latest. 0 shows all.

    Example:
        ck show experiment:tiles --where.status=ok
        ck show experiment:tiles --minimize=step_ms --maximize=test_accuracy --pareto
    """
    if pareto and not (minimize or maximize):
        raise CkError("--pareto needs goals", hint="add --minimize=A,B or --maximize=C")
    if limit < 0:
        raise CkError("--limit must not be negative")
    entry = context.store.entry(cid)
    points = [_lightened(point) for point in chosen_points(context, entry, where)]
    if not points:
        return Shown([], [], [], [], [why_empty(entry, where)])
    goals = goals_named(points, minimize, maximize)
    named = [*(goal.name for goal in goals), *characteristic_names(points, characteristics)]
    names = list(dict.fromkeys(named))
    best = front(points, goals)
    if goals:
        points = best if pareto else sorted(points, key=lambda point: _rank(point, goals))
    on_front = set(map(id, best))
    rows = [_row(point, id(point) in on_front) for point in points]
    visible = rows[: limit or None] if goals else rows[-limit:]
    remarks = [] if rows else ["No point has all of the goals."]
    if len(visible) < len(rows):
        counts = Counter(word for row in rows for word in row.status)
        tally = ", ".join(f"{count} {word}" for word, count in counts.items())
        part = f"{'best' if goals else 'latest'} {len(visible)} of {len(rows)}"
        remarks.append(f"The {part} points ({tally}). --limit=0 shows all.")
    return Shown(rows, visible, varying(points), names or _main_characteristics(points), remarks)


def _fact(row: Row, name: str) -> str:
    return row.commit[:8] + "+" * row.dirty if name == "commit" else str(getattr(row, name))


def _lightened(point: Point) -> Point:
    """The point without provenance and curves, which are most of a large experiment's memory."""
    repos = {"repos": {"": {"commit": point.commit, "diff": "+" * point.is_dirty}}}
    recording = replace(point.recording, provenance=repos)
    provenance = {"machine": {"name": point.machine}, **repos}
    return replace(point, recording=recording, provenance=provenance, curves={})


def _rank(point: Point, goals: Sequence[Goal]) -> tuple[bool, bool, tuple[float, ...]]:
    cost = costs(point, goals)
    return cost is None, point.emulated, cost or ()


def _row(point: Point, on_front: bool) -> Row:
    return Row(
        id=point.id,
        recording=point.recording.id,
        subject=point.recording.subject,
        machine=point.machine,
        params=point.params,
        statistics=summaries(point),
        status=statuses(point),
        error=point.error,
        warnings=point.warnings,
        pareto=on_front,
        commit=point.commit,
        dirty=point.is_dirty,
    )


def _main_characteristics(points: Sequence[Point]) -> list[str]:
    """The default columns: the recordings' goals, the time, then the program's own."""
    known = dict.fromkeys(
        n for point in points for n in point.characteristics if not is_routine(n, point.values(n))
    )
    aims = [point.recording.goal.name for point in points if point.recording.goal]
    ordered = dict.fromkeys([*aims, Goal().name, *known])
    return [name for name in ordered if name in known][:_MAIN_CHARACTERISTICS]
