"""What a search by ``ck autotune`` gained over the defaults, and how it went."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate

from matplotlib.axes import Axes

from ck import Cid, CkError, Context
from ck_experiment.measuring.sweeps import with_defaults
from ck_experiment.records.points import Goal, Point, varying
from ck_experiment.report import page
from ck_experiment.report.charts import BAD, COLOURS, FAINT, Legend, chart, fit_axis, scatter
from ck_experiment.report.page import Cell, Section
from ck_experiment.report.plots import value_axis
from ck_experiment.report.results import Result, Study, best_of, grouped
from ck_experiment.statistics.units import percent

_KIND = "autotune"
_MOST_SEARCHES = 12


def mark_defaults(context: Context, points: Iterable[Point]) -> None:
    """Mark the defaults in searches by the first release, which recorded no such mark.

    It measured them first, if at all, so the program has only to confirm the first point.
    """
    searches: dict[str, list[Point]] = {}
    for point in points:
        if point.recording.kind == _KIND and "has_default" not in point.recording.details:
            searches.setdefault(point.recording.id, []).append(point)
    for first, *others in searches.values():
        uid, searched = first.recording.details.get("program_uid"), varying([first, *others])
        with contextlib.suppress(CkError):
            for program in context.store.entries(Cid("", "program", str(uid))):
                usual = with_defaults(program, {})
                if searched and all(usual.get(key) == first.params.get(key) for key in searched):
                    first.details = {**first.details, "is_default": True}


def tuning(study: Study) -> list[Section]:
    """The latest search first of all, and further down the progress of each."""
    tuned = (result for result in study.results if result.point.recording.kind == _KIND)
    searches = grouped(tuned, lambda result: (result.point.recording.id, result.point.emulated))
    latest_first = sorted(searches, key=lambda key: (key[0], not key[1]), reverse=True)
    found = [(searches[key], _best(searches[key])) for key in latest_first[:_MOST_SEARCHES]]
    won = [(results, best) for results, best in found if best]
    if not won:
        return []
    recording = won[0][1].point.recording
    note = f"{recording.subject}, {recording.time}"
    most = f"The latest {_MOST_SEARCHES} searches" if len(searches) > _MOST_SEARCHES else ""
    return [
        Section("Tuning", list(_outcome(*won[0])), note, order=3),
        Section("Tuning progress", [_progress(*each) for each in won], most, order=40),
    ]


def _goal(result: Result) -> Goal:
    return result.point.recording.goal or Goal()


def _best(results: list[Result]) -> Result | None:
    return best_of(results, _goal(results[0]))


def _default(results: list[Result]) -> Result | None:
    return next((result for result in results if result.point.details.get("is_default")), None)


def _outcome(results: list[Result], best: Result) -> Iterator[str]:
    name, default = _goal(best).name, _default(results)
    if best.point.emulated:
        yield page.notice("Emulated timings say nothing of a device.")
    shown = {"Best": best, **({"Default": default} if default else {})}
    figures = {"Against the defaults": _gain(best, default)}
    figures |= {f"{word} {name}": r.cell(name) for word, r in shown.items() if name in r.summaries}
    yield page.tiles(figures)
    if searched := varying([result.point for result in results]):
        rows = [
            [key, *(page.text(r.point.params.get(key)) for r in shown.values())] for key in searched
        ]
        yield page.table(["choice", *(word.lower() for word in shown)], rows)


def _gain(best: Result, default: Result | None) -> Cell:
    name = _goal(best).name
    if default is None:
        causes: dict[object, str] = {
            True: "they are not among these points",
            False: "they lie outside the space that was searched",
        }
        has_default = best.point.recording.details.get("has_default")
        return Cell("Unknown", detail=causes.get(has_default, "no point is known to be them"))
    if name not in default.summaries:
        return Cell("Unknown", detail="the defaults failed", tone="note")
    found, usual = best.median(name), default.median(name)
    if found == usual:
        return Cell("No gain", detail="nothing beat the defaults")
    change = percent((found - usual) / abs(usual)) if usual else f"{found:+.4g}"
    if best.overlaps(default, name):
        return Cell(change, detail="may be noise: their intervals overlap", tone="note")
    return Cell(change, detail="the best of many is partly luck, so confirm it", tone="good")


def _progress(results: list[Result], best: Result) -> str:
    goal, point = _goal(best), best.point
    title = goal.name + (" (emulated)" if point.emulated else "")
    note = f"{point.recording.time}: {best.cell(goal.name).text} at {best.name}"
    return chart(title, partial(_search, results, goal), note, wide=True)


def _search(results: list[Result], goal: Goal, axes: Axes) -> Legend:
    numbered = list(enumerate(results, 1))
    values = {n: r.median(goal.name) for n, r in numbered if goal.name in r.summaries}
    best = list(accumulate(values.values(), max if goal.maximize else min))
    scatter(axes, list(values), list(values.values()), FAINT)
    axes.step([*values, len(results)], [*best, best[-1]], where="post", color=COLOURS[0])
    legend = {page.counted(len(values), "measurement"): FAINT, "best so far": COLOURS[0]}
    if (default := _default(results)) and goal.name in default.summaries:
        axes.axhline(default.median(goal.name), color=COLOURS[1], lw=1, ls="--")
        legend["the defaults"] = COLOURS[1]
    if failed := [n for n, result in numbered if result.point.error]:
        along_the_top = axes.get_xaxis_transform()
        axes.plot(failed, [0.98] * len(failed), "|", color=BAD, transform=along_the_top)
        legend[f"{len(failed):,} failed"] = BAD
    fit_axis(axes, "x", "evaluation", [0, len(results)])
    value_axis(axes, "y", goal.name, list(values.values()))
    return legend
