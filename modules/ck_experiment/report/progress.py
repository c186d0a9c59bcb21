"""Plots over time: of training within a run, and of tuning over its evaluations."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from statistics import fmean

from matplotlib.axes import Axes

from ck_experiment.records.points import Goal
from ck_experiment.report.charts import BAD, COLOURS, FAINT, Legend, chart, fit_axis, scatter
from ck_experiment.report.page import Section, counted
from ck_experiment.report.results import Result, Study, having
from ck_experiment.statistics.summaries import number_text

_MOST_STEPS = 1000
_SMOOTHED_FROM = 100
_MOST_SEARCHES = 12


def curves(study: Study) -> Section:
    blocks = []
    for suffix, results in study.cohorts():
        for name in dict.fromkeys(name for result in results for name in result.point.curves):
            found = {r.name: _pairs(r.point.curves.get(name)) for r in study.best_first(results)}
            drawable = [(title, pairs) for title, pairs in found.items() if pairs]
            shown = dict(drawable[: len(COLOURS)])
            note = f"the first {len(shown)} of {len(drawable):,}" if drawable[len(shown) :] else ""
            if shown:
                blocks.append(chart(name + suffix, partial(_curves, shown), note, wide=True))
    return Section(
        "Training curves", blocks, "A long curve is faint, under its moving average", order=30
    )


def tuning(study: Study) -> Section:
    searches = defaultdict(list)
    for result in study.results:
        point = result.point
        if point.recording.kind == "autotune":
            searches[point.recording.id, point.emulated].append(result)
    blocks = []
    for results in list(searches.values())[-_MOST_SEARCHES:]:
        point = results[0].point
        goal = point.recording.goal or Goal()
        if measured := having(results, goal.name):
            best = min(measured, key=lambda result: result.cost(goal))
            title = goal.name + (" (emulated)" if point.emulated else "")
            note = f"{point.recording.time}: {number_text(best.median(goal.name))} at {best.name}"
            blocks.append(chart(title, partial(_search, results, goal), note, wide=True))
    note = f"The latest {_MOST_SEARCHES} searches" if len(searches) > _MOST_SEARCHES else ""
    return Section("Tuning progress", blocks, note, order=40)


def _pairs(curve: object) -> list[list[float]]:
    """The well-formed steps of a curve, thinned to what a drawing can show."""
    items = curve if isinstance(curve, list) else []
    pairs = [item for item in items if isinstance(item, list) and len(item) == 2]
    pairs = [pair for pair in pairs if all(type(value) in (int, float) for value in pair)]
    return pairs and [*pairs[: -1 : math.ceil(len(pairs) / _MOST_STEPS)], pairs[-1]]


def _curves(shown: dict[str, list[list[float]]], axes: Axes) -> Legend:
    legend = dict(zip(shown, COLOURS, strict=False))
    for title, pairs in shown.items():
        steps, values = zip(*pairs, strict=True)
        if len(pairs) >= _SMOOTHED_FROM:
            axes.plot(steps, values, color=legend[title], lw=0.8, alpha=0.2)
            values = _moving_average(values)
        axes.plot(steps, values, "o" if len(pairs) == 1 else "-", color=legend[title])
    steps, values = zip(*(pair for pairs in shown.values() for pair in pairs), strict=True)
    fit_axis(axes, "x", "step", [0, *steps])
    fit_axis(axes, "y", "", values)
    return legend


def _moving_average(values: Sequence[float]) -> tuple[float, ...]:
    """The curve averaged over the nearest twentieth of its length."""
    reach = len(values) // 40
    return tuple(fmean(values[max(0, n - reach) : n + reach + 1]) for n in range(len(values)))


def _search(results: list[Result], goal: Goal, axes: Axes) -> Legend:
    numbered = list(enumerate(results, 1))
    values = {n: r.median(goal.name) for n, r in numbered if goal.name in r.summaries}
    best = list(accumulate(values.values(), max if goal.maximize else min))
    scatter(axes, list(values), list(values.values()), FAINT)
    axes.step([*values, len(results)], [*best, best[-1]], where="post", color=COLOURS[0])
    legend = {counted(len(values), "measurement"): FAINT, "best so far": COLOURS[0]}
    if failed := [n for n, result in numbered if result.point.error]:
        along_the_top = axes.get_xaxis_transform()
        axes.plot(failed, [0.98] * len(failed), "|", color=BAD, transform=along_the_top)
        legend[f"{len(failed):,} failed"] = BAD
    fit_axis(axes, "x", "evaluation", [0, len(results)])
    fit_axis(axes, "y", "", list(values.values()))
    return legend
