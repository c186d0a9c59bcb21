"""Plots of the characteristics against whatever was varied."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from matplotlib.axes import Axes

from ck_experiment.records.points import label, varying
from ck_experiment.report.charts import COLOURS, INK, Legend, chart, fit_axis, scatter, short
from ck_experiment.report.page import Section, text
from ck_experiment.report.results import Result, Study, error_bars, having

_MOST_CHARTS = 6
_MOST_BARS = 16
_MOST_ERROR_BARS = 200


def sweeps(study: Study) -> Section:
    blocks = [block for cohort in study.cohorts() for block in _charts(study, *cohort)]
    note = "Medians; error bars are 95% confidence intervals" if study.choices else ""
    return Section("Plots", blocks, note, order=20)


def _charts(study: Study, suffix: str, results: list[Result]) -> Iterator[str]:
    """Lines if the sweep is a tidy one, bars if it is small, and otherwise a cloud per choice."""
    for name in _worth_plotting(study, results):
        measured, note = having(results, name), study.direction(name)
        choices = varying([result.point for result in measured])
        numeric = [choice for choice in choices if _positions(measured, choice)]
        axis = max(numeric, key=lambda choice: len(set(_positions(measured, choice))), default="")
        series = _grouped(measured, [choice for choice in choices if choice != axis])
        if len(measured) == 1:
            if len(values := measured[0].point.values(name)) > 1:
                yield chart(name + suffix, partial(_repetitions, values), note)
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
    """A choice's values if all are numbers, even as text, which a variable's are."""
    try:
        values = [float(text(result.point.params.get(choice))) for result in results]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def _grouped(results: Sequence[Result], choices: Sequence[str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[label({name: result.point.params.get(name) for name in choices})].append(result)
    return groups


def _repetitions(values: list[float], axes: Axes) -> None:
    numbers = range(1, len(values) + 1)
    scatter(axes, numbers, values, COLOURS[0])
    fit_axis(axes, "x", "repetition", [0, len(values)])
    fit_axis(axes, "y", "", values)


def _lines(series: dict[str, list[Result]], choice: str, name: str, axes: Axes) -> Legend:
    legend = dict(zip(series, COLOURS, strict=False))
    for title, group in series.items():
        line = sorted(group, key=lambda result: _positions([result], choice))
        x, y = _positions(line, choice), [result.median(name) for result in line]
        if len(line) > _MOST_ERROR_BARS:
            scatter(axes, x, y, legend[title])
        else:
            reach = error_bars(line, name)
            axes.errorbar(x, y, reach, fmt="o-", color=legend[title], elinewidth=1, capsize=2.5)
    results = [result for group in series.values() for result in group]
    _choice_axis(axes, choice, _positions(results, choice))
    fit_axis(axes, "y", "", [result.median(name) for result in results], zero=True)
    return legend if len(series) > 1 else {}


def _bars(results: list[Result], choices: list[str], name: str, axes: Axes) -> Legend:
    """A bar for each point, coloured by the last of several choices."""
    groups = _grouped(results, choices[-1:])
    coloured = len(choices) > 1 and len(groups) <= len(COLOURS)
    legend = dict(zip(groups, COLOURS, strict=False)) if coloured else {}
    colours = [legend.get(next(iter(_grouped([r], choices[-1:]))), COLOURS[0]) for r in results]
    rows, medians = range(len(results)), [result.median(name) for result in results]
    axes.barh(rows, medians, height=0.62, color=colours, alpha=0.65)
    reach = error_bars(results, name)
    axes.errorbar(medians, rows, xerr=reach, fmt="none", ecolor=INK, elinewidth=1, capsize=2.5)
    values = ([text(r.point.params.get(choice)) for choice in choices] for r in results)
    axes.set_yticks(rows, [short(", ".join(each)) for each in values])
    axes.set_ylabel(short(", ".join(choices), 24))
    axes.invert_yaxis()
    axes.yaxis.grid(False)
    fit_axis(axes, "x", "", [0, *medians])
    return legend


def _cloud(results: list[Result], choice: str, name: str, axes: Axes) -> None:
    medians = [result.median(name) for result in results]
    positions = _positions(results, choice)
    words = [text(result.point.params.get(choice)) for result in results]
    places = {word: place for place, word in enumerate(dict.fromkeys(words))}
    x = positions or [places[word] for word in words]
    scatter(axes, x, medians, COLOURS[0])
    if len(results) <= _MOST_ERROR_BARS:
        axes.errorbar(x, medians, error_bars(results, name), fmt="none", color=COLOURS[0], lw=0.8)
    if positions:
        _choice_axis(axes, choice, positions)
    else:
        shown = list(places)[:: math.ceil(len(places) / 20)]
        labels = [short(word, 16) for word in shown]
        axes.set_xticks([places[word] for word in shown], labels, rotation=30, ha="right")
        axes.set_xlabel(short(choice))
    fit_axis(axes, "y", "", medians)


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
