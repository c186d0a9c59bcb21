"""``ck report experiment``."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ck import Cid, CkError, Context, Entry, action, write_atomically
from ck_experiment import extras
from ck_experiment.analysis import filters
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.history.series import read_history, recorded_commits
from ck_experiment.records import experiments
from ck_experiment.records.points import Goal, Point

if TYPE_CHECKING:
    from ck_experiment.report.comparisons import Source
    from ck_experiment.report.page import Section

_LEAST_COMMITS = 4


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

    Given two, the old and then the new, it begins with the verdicts of ck compare. Results of
    several commits are drawn as ck history finds them.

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
    found = [context.store.every_entry(each) for each in (cid, *map(experiments.address, others))]
    entries = list({entry.folder: entry for entry in chain(*found)}.values())
    past, earlier = _histories(
        context, entries, Criteria.asked(minimize, maximize, None, None, context.reporter), where
    )
    sources = _read(context, entries, where, earlier)
    points = _told_apart({source.name: source.chosen for source in sources})
    asked = filters.goals_named(points, minimize, maximize)
    sections = context.plugins.collect(
        "ck_report_sections", points=points, goals=asked or _recorded_goal(points)
    )
    is_pair = len(found) == len(sources) == 2
    sections += past + _sections(sources, points, asked, sections, where or {}, is_pair)
    title = title or ", ".join(source.name for source in sources)
    write_atomically(path, page.render(title, sections, _subtitle(points)))
    return Report(path, len(points))


def _sections(
    sources: list[Source],
    points: list[Point],
    asked: list[Goal],
    added: list[Section],
    where: Mapping[str, str],
    is_pair: bool,
) -> list[Section]:
    """The bundled sections. What an ``added`` one covers is ranked only if goals are ``asked``."""
    from ck_experiment.report import comparisons, plots, tables, tuning
    from ck_experiment.report.results import Study

    sides = {name: name for section in added for name in section.covers}
    ranked = [p for p in points if p.recording.id not in sides or (asked and not p.error)]
    sections = [comparisons.against(sources, asked)]
    if is_pair and _are_old_and_new(*sources, covered=sides):
        try:
            sections = [comparisons.between(sources[0], sources[1], asked, where)]
            # Each side sorts under a number, so that the old stands above the new.
            sides |= {
                p.recording.id: f"{n}. {s.name}" for n, s in enumerate(sources, 1) for p in s.chosen
            }
        except CkError as error:
            sections.append(comparisons.refusal(error))
    study = Study(ranked, asked or _recorded_goal(ranked), sides)
    if ranked:
        makers = (tables.headline, tables.results, plots.sweeps, plots.curves, plots.front)
        sections += [make(study) for make in (*makers, tables.failures, tables.warnings)]
        sections += tuning.tuning(study)
    whole = study if len(ranked) == len(points) else Study(points, [], sides)
    return [*sections, tables.provenance(whole)]


def _histories(
    context: Context, entries: Sequence[Entry], asked: Criteria, where: Mapping[str, str] | None
) -> tuple[list[Section], set[str]]:
    """A section for each experiment that spans commits, and the recordings that it replaces."""
    from ck_experiment.history import changes
    from ck_experiment.report.history import history

    sections, earlier = [], set()
    for entry in (each for each in entries if len(recorded_commits(each)[0]) >= _LEAST_COMMITS):
        try:
            found = read_history(context, entry, asked, where, "HEAD")
        except CkError as error:
            context.reporter.warn(f"the report has no history: {error}")
            continue
        if max(len(series.readings) for series in found.series) >= _LEAST_COMMITS:
            steps = changes.find_changes(found, entry)
            name, doubts = entry.name * (len(entries) > 1), list(changes.doubts(entry, found))
            sections.append(history(name, found, steps, doubts))
            earlier |= found.earlier_recordings
    return sections, earlier


def _are_old_and_new(*sources: Source, covered: Collection[str]) -> bool:
    """They are not if a plugin presents them, or if they are two programs of one command."""
    old, new = ({point.recording.batch for point in source.chosen} for source in sources)
    is_covered = any(point.recording.id in covered for each in sources for point in each.chosen)
    return bool(old and new) and old.isdisjoint(new) and not is_covered


def _read(
    context: Context,
    entries: Sequence[Entry],
    where: Mapping[str, str] | None,
    left_out: Collection[str],
) -> list[Source]:
    """Each experiment, under the shortest name that identifies it."""
    from ck_experiment.report.comparisons import Source
    from ck_experiment.report.tuning import mark_defaults

    names = [entry.name for entry in entries]
    names = [entry.name if names.count(entry.name) == 1 else str(entry) for entry in entries]
    held = [list(experiments.read_points(context, entry, left_out)) for entry in entries]
    if not any(held):
        hint = f"ck benchmark program:NAME --record_uoa={entries[0].name} records some"
        raise CkError(f"there are no results in {', '.join(names)}", hint=hint)
    mark_defaults(context, chain(*held))
    conditions = dict(where or {})
    # Each experiment has its own latest recording, but a name need only be known to one of them.
    is_latest = conditions.get("recording") == "latest"
    latest = {"recording": conditions.pop("recording")} if is_latest else {}
    if not (chosen := set(map(id, filters.matching(chain(*held), conditions)))):
        raise CkError("no point meets the conditions of --where")
    return [
        Source(
            name, entry, points, [*filters.matching((p for p in points if id(p) in chosen), latest)]
        )
        for name, entry, points in zip(names, entries, held, strict=True)
    ]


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


def _recorded_goal(points: list[Point]) -> list[Goal]:
    """The latest recorded goal, or else the time that a run takes, if any point has it."""
    newest_first = sorted(points, key=lambda point: point.recording.id, reverse=True)
    recorded = dict.fromkeys(point.recording.goal for point in newest_first)
    usual = [g for g in (*recorded, Goal()) if g and any(p.values(g.name) for p in points)]
    return usual[:1]


def _subtitle(points: list[Point]) -> str:
    subjects = dict.fromkeys(point.recording.subject for point in points)
    days = sorted({point.recording.time[:10] for point in points})
    return f"{', '.join(subjects)} · {' to '.join(dict.fromkeys([days[0], days[-1]]))}"
