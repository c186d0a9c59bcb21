"""``ck report experiment``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ck import Cid, CkError, Context, action, write_atomically
from ck_experiment import extras
from ck_experiment.analysis import filters
from ck_experiment.records import experiments
from ck_experiment.records.points import Goal, Point


@dataclass
class Report:
    path: Path
    points: int

    def view(self) -> Iterator[str]:
        yield str(self.path)


@action("report", module=experiments.MODULE, featured=4)
def report(
    context: Context,
    cid: Cid,
    *others: str,
    file: Path = Path("report.html"),
    minimize: Sequence[str] = (),
    maximize: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
    title: str = "",
) -> Report:
    """Write experiments as one HTML page, which needs no network.

    Args:
        file: The page to write; report.html unless given.
        minimize: Characteristics where less is better. Two goals or more give a Pareto front.
        maximize: Characteristics where more is better.
        where: Only the points that meet a condition, as in --where.batch_size='>=64'.
        title: The page's heading, in place of the experiments' names.

    Example:
        ck report experiment:sweep --file=sweep.html --minimize=step_ms --maximize=test_accuracy
    """
    extras.require("ck report", matplotlib="matplotlib>=3.7", jinja2="jinja2>=3.1")
    from ck_experiment.report import page

    path = file.resolve()
    if path.exists() and not path.is_file():
        raise CkError(f"{file} is not an ordinary file", hint="write --file=NAME.html")
    if path.suffix.lower() not in (".html", ".htm"):
        context.reporter.warn(f"a report is HTML, whatever the name {file.name} suggests")
    named = _read(context, [cid, *map(experiments.address, others)], where)
    points = _told_apart(named)
    goals = _goals(points, minimize, maximize)
    sections = context.plugins.collect("ck_report_sections", points=points, goals=goals)
    write_atomically(path, page.render(title or ", ".join(named), sections, _subtitle(points)))
    return Report(path, len(points))


def _read(
    context: Context, cids: Sequence[Cid], where: Mapping[str, str] | None
) -> dict[str, list[Point]]:
    """Each experiment's chosen points, under the shortest name that identifies it."""
    entries = {entry.folder: entry for cid in cids for entry in context.store.every_entry(cid)}
    names = [entry.name for entry in entries.values()]
    named = {}
    for entry in entries.values():
        name = entry.name if names.count(entry.name) == 1 else str(entry)
        named[name] = list(experiments.read_points(context, entry))
    if not any(named.values()):
        hint = f"ck benchmark program:NAME --record_uoa={names[0]} records some"
        raise CkError(f"there are no results in {', '.join(named)}", hint=hint)
    conditions = dict(where or {})
    # Each experiment has its own latest recording, but a name need only be known to one of them.
    is_latest = conditions.get("recording") == "latest"
    latest = {"recording": conditions.pop("recording")} if is_latest else {}
    if not (chosen := set(map(id, filters.matching(chain(*named.values()), conditions)))):
        raise CkError("no point meets the conditions of --where")
    return {
        name: list(filters.matching((p for p in points if id(p) in chosen), latest))
        for name, points in named.items()
    }


def _told_apart(named: Mapping[str, list[Point]]) -> list[Point]:
    """The points, with the experiment, subject and machine as choices where those differ."""
    points = [point for group in named.values() for point in group]
    origins = {
        "experiment": [name for name, group in named.items() for _ in group],
        "subject": [point.recording.subject for point in points],
        "machine": [point.machine for point in points],
    }
    taken = {name for point in points for name in point.params}
    places = {(str(point.params.get("target")), point.machine) for point in points}
    if "target" in taken and len(places) == len(dict(places)):  # the target decides the machine
        del origins["machine"]
    added = {
        f"({name})" if name in taken else name: values
        for name, values in origins.items()
        if len(set(values) - {""}) > 1
    }
    return [
        replace(point, params={name: added[name][n] for name in added} | point.params)
        for n, point in enumerate(points)
    ]


def _goals(points: list[Point], minimize: Sequence[str], maximize: Sequence[str]) -> list[Goal]:
    """The goals asked for, or else the latest recorded one, or else the time that a run takes."""
    newest_first = sorted(points, key=lambda point: point.recording.id, reverse=True)
    recorded = dict.fromkeys(point.recording.goal for point in newest_first)
    usual = [g for g in (*recorded, Goal()) if g and any(p.values(g.name) for p in points)]
    return filters.goals_named(points, minimize, maximize) or usual[:1]


def _subtitle(points: list[Point]) -> str:
    subjects = dict.fromkeys(point.recording.subject for point in points)
    days = sorted({point.recording.time[:10] for point in points})
    return f"{', '.join(subjects)} · {' to '.join(dict.fromkeys([days[0], days[-1]]))}"
