"""The sections made of plots: sweeps, training curves and the Pareto front."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, pairwise
from statistics import fmean
from typing import Literal

from matplotlib.axes import Axes

from ck_experiment.records.points import varying
from ck_experiment.report.charts import (
    COLOURS,
    FAINT,
    INK,
    Legend,
    chart,
    fit_axis,
    scatter,
    short,
)
from ck_experiment.report.page import Section, table, text
from ck_experiment.report.results import Result, Study, grouped, having
from ck_experiment.report.values import as_number, choice_cell, natural
from ck_experiment.statistics import pareto
from ck_experiment.statistics.units import SECONDS, quantity

_MOST_CHARTS = 6
_MOST_BARS = 16
_MOST_ERROR_BARS = 200
_MOST_STEPS = 1000
_SMOOTHED_FROM = 100


def sweeps(study: Study) -> Section:
    blocks = [block for cohort in study.cohorts() for block in _charts(study, *cohort)]
    note = "Medians; error bars are 95% confidence intervals" if study.choices else ""
    return Section("Plots", blocks, note, order=20)


def _charts(study: Study, suffix: str, results: list[Result]) -> Iterator[str]:
    """Lines if the sweep is a tidy one, bars if it is small, and otherwise a cloud per choice."""
    for name in _worth_plotting(study, results):
        measured, note = having(results, name), study.direction(name)
        differing = varying([result.point for result in measured])
        choices = [choice for choice in study.choices if choice in differing]
        numeric = [choice for choice in choices if _positions(measured, choice)]
        axis = max(numeric, key=lambda choice: len(set(_positions(measured, choice))), default="")
        series = _by_choices(measured, [choice for choice in choices if choice != axis])
        if len(measured) == 1:
            if len(values := measured[0].point.values(name)) > 1:
                yield chart(name + suffix, partial(_repetitions, name, values), note)
        elif axis and len(series) <= min(len(COLOURS), len(measured) // 2):
            yield chart(name + suffix, partial(_lines, series, axis, name), note)
        elif len(measured) <= _MOST_BARS:
            height = max(1.6, 0.5 + 0.24 * len(measured))
            yield chart(name + suffix, partial(_bars, measured, choices, name), note, height=height)
        else:
            for choice in choices[: 2 * _MOST_CHARTS]:
                title = f"{name} by {choice}{suffix}"
                yield chart(title, partial(_cloud, measured, choice, name), note)
            return


def _worth_plotting(study: Study, results: list[Result]) -> list[str]:
    """The goals, and then the characteristics that changed."""
    seen: dict[str, set[float]] = defaultdict(set)
    for result in results:
        for name, summary in result.summaries.items():
            seen[name].update((summary.min, summary.median, summary.mean))
    goals = [goal.name for goal in study.goals if goal.name in seen]
    others = [name for name in seen if name not in goals and len(seen[name]) > 1]
    others = [name for name in others if name not in study.choices]
    return goals + others[: max(0, _MOST_CHARTS - len(goals))]


def _positions(results: Sequence[Result], choice: str) -> list[float]:
    """A choice's values if all are numbers."""
    values = [as_number(result.point.params.get(choice)) for result in results]
    return [] if None in values else [value for value in values if value is not None]


def _by_choices(results: Sequence[Result], choices: Sequence[str]) -> dict[str, list[Result]]:
    ordered = sorted(results, key=lambda r: [natural(r.point.params.get(c)) for c in choices])
    return grouped(ordered, lambda result: result.point.label(choices))


def value_axis(
    axes: Axes,
    which: Literal["x", "y"],
    name: str,
    values: Sequence[float],
    *,
    title: str = "",
    zero: bool = False,
) -> None:
    """Fit an axis to a characteristic, with seconds in the unit that suits each tick."""
    fit_axis(axes, which, title, values, zero=zero)
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_data_interval()
    if name in SECONDS and high - low > high / 100:  # else four digits would not tell ticks apart
        axis.set_major_formatter(lambda value, _: quantity(name, value) if value else "0")


def _medians(results: Sequence[Result], name: str) -> list[float]:
    return [result.median(name) for result in results]


def _error_bars(results: Sequence[Result], name: str) -> list[list[float]]:
    """How far each interval reaches below its median, and above."""
    found = [result.summaries[name] for result in results]
    return [[abs(s.ci95[end] - s.median) if s.ci95 else 0.0 for s in found] for end in (0, 1)]


def _repetitions(name: str, values: list[float], axes: Axes) -> None:
    scatter(axes, range(1, len(values) + 1), values, COLOURS[0])
    fit_axis(axes, "x", "repetition", [0, len(values)])
    value_axis(axes, "y", name, values)


def _lines(series: dict[str, list[Result]], choice: str, name: str, axes: Axes) -> Legend:
    legend = dict(zip(series, COLOURS, strict=False))
    for title, group in series.items():
        line = sorted(group, key=lambda result: _positions([result], choice))
        x, y = _positions(line, choice), _medians(line, name)
        if len(line) > _MOST_ERROR_BARS:
            scatter(axes, x, y, legend[title])
        else:
            reach = _error_bars(line, name)
            axes.errorbar(x, y, reach, fmt="o-", color=legend[title], elinewidth=1, capsize=2.5)
    results = [result for group in series.values() for result in group]
    _choice_axis(axes, choice, _positions(results, choice))
    value_axis(axes, "y", name, _medians(results, name), zero=True)
    return legend if len(series) > 1 else {}


def _bars(results: list[Result], choices: list[str], name: str, axes: Axes) -> Legend:
    """A bar for each point, coloured by the last of several choices."""
    groups = _by_choices(results, choices[-1:])
    coloured = len(choices) > 1 and len(groups) <= len(COLOURS)
    legend = dict(zip(groups, COLOURS, strict=False)) if coloured else {}
    colours = [legend.get(r.point.label(choices[-1:]), COLOURS[0]) for r in results]
    rows, medians = range(len(results)), _medians(results, name)
    is_spread = min(medians) > 0 and max(medians) > 1000 * min(medians)
    if is_spread:  # as cases are, so the scale is logarithmic, where a bar's length means nothing
        axes.scatter(medians, rows, color=colours, zorder=3)
    else:
        axes.barh(rows, medians, height=0.62, color=colours, alpha=0.65)
    reach = _error_bars(results, name)
    axes.errorbar(medians, rows, xerr=reach, fmt="none", ecolor=INK, elinewidth=1, capsize=2.5)
    values = ([text(r.point.params.get(choice)) for choice in choices] for r in results)
    axes.set_yticks(rows, [short(", ".join(each), 22) for each in values])
    axes.set_ylabel(short(", ".join(choices), 24))
    axes.invert_yaxis()
    axes.yaxis.grid(False)
    value_axis(axes, "x", name, medians if is_spread else [0, *medians])
    return legend


def _cloud(results: list[Result], choice: str, name: str, axes: Axes) -> None:
    medians, positions = _medians(results, name), _positions(results, choice)
    words = [text(result.point.params.get(choice)) for result in results]
    places = {word: place for place, word in enumerate(sorted(set(words), key=natural))}
    x = positions or [places[word] for word in words]
    scatter(axes, x, medians, COLOURS[0])
    if len(results) <= _MOST_ERROR_BARS:
        axes.errorbar(x, medians, _error_bars(results, name), fmt="none", color=COLOURS[0], lw=0.8)
    if positions:
        _choice_axis(axes, choice, positions)
    else:
        shown = list(places)[:: math.ceil(len(places) / 12)]
        labels = [short(word, 16) for word in shown]
        axes.set_xticks([places[word] for word in shown], labels, rotation=30, ha="right")
        axes.set_xlabel(short(choice))
    value_axis(axes, "y", name, medians)


def _choice_axis(axes: Axes, choice: str, positions: list[float]) -> None:
    """Ticks at the values tried, spaced evenly where those double."""
    fit_axis(axes, "x", choice, positions)
    tried = sorted(set(positions))
    if not 2 <= len(tried) <= 10:
        return
    doubling = tried[0] > 0 and all(b >= 1.9 * a for a, b in pairwise(tried))
    closest = min(b - a for a, b in pairwise(tried))
    if doubling:
        axes.set_xscale("log")
    if doubling or (axes.get_xscale() == "linear" and closest > (tried[-1] - tried[0]) / 12):
        axes.set_xticks(tried, [f"{value:,.8g}" for value in tried])
        axes.minorticks_off()


def curves(study: Study) -> Section:
    blocks = []
    for suffix, results in study.cohorts():
        for name in dict.fromkeys(name for result in results for name in result.point.curves):
            found = {r.name: _pairs(r.point.curves.get(name)) for r in study.best_first(results)}
            drawable = [(title, pairs) for title, pairs in found.items() if pairs]
            leaders = dict(drawable[: len(COLOURS)])
            shown = {r.name: leaders[r.name] for r in results if r.name in leaders}
            note = f"the best {len(shown)} of {len(drawable):,}" if drawable[len(shown) :] else ""
            if shown:
                blocks.append(chart(name + suffix, partial(_curves, shown), note, wide=True))
    return Section(
        "Training curves", blocks, "A long curve is faint, under its moving average", order=30
    )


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


def front(study: Study) -> Section:
    names = [goal.name for goal in study.goals]
    contests = [rivals for each in study.contests() if len(rivals := having(each, *names)) > 1]
    if len(names) < 2 or not contests:
        return Section("Pareto front", [])
    figures, rows = [], []
    for rivals in contests:
        chosen = {id(point) for point in pareto.front([r.point for r in rivals], study.goals)}
        best = study.best_first([result for result in rivals if id(result.point) in chosen])
        beaten = [result for result in rivals if id(result.point) not in chosen]
        which = f": {' '.join(filter(None, rivals[0].contest))}" if contests[1:] else ""
        figures += [
            (
                f"{y} against {x}{which}",
                partial(_front, study, best, beaten, x, y),
                _ideal(study, x, y),
            )
            for x, y in combinations(names, 2)
        ]
        rows += [
            [*(choice_cell(r.point.params.get(c)) for c in study.choices), *map(r.cell, names)]
            for r in best
        ]
    blocks = [chart(*each, wide=len(figures) == 1) for each in figures[:_MOST_CHARTS]]
    blocks.append(table([*study.choices, *names], rows))
    total = sum(map(len, contests))
    note = f"The points that no rival beats on every goal: {len(rows):,} of {total:,}"
    return Section("Pareto front", blocks, note, order=50)


def _ideal(study: Study, x: str, y: str) -> str:
    rises = {goal.name: goal.maximize for goal in study.goals}
    return f"{'upper' if rises[y] else 'lower'} {'right' if rises[x] else 'left'} is better"


def _front(
    study: Study, best: list[Result], beaten: list[Result], x: str, y: str, axes: Axes
) -> Legend:
    scatter(axes, _medians(beaten, x), _medians(beaten, y), FAINT)
    across, up = _medians(best, x), _medians(best, y)
    if len(study.goals) == 2:  # with more, the front is no line in this view
        axes.step(across, up, where="post", color=COLOURS[0], lw=1, alpha=0.5)
    if len(best) > _MOST_ERROR_BARS:
        scatter(axes, across, up, COLOURS[0])
    else:
        reach_x, reach_y = _error_bars(best, x), _error_bars(best, y)
        axes.errorbar(across, up, reach_y, reach_x, fmt="o", color=COLOURS[0], elinewidth=1)
    value_axis(axes, "x", x, _medians(best + beaten, x), title=x)
    value_axis(axes, "y", y, _medians(best + beaten, y), title=y)
    return {"on the front": COLOURS[0]} | ({"beaten": FAINT} if beaten else {})
