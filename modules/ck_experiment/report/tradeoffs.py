"""The Pareto front: the points that no other beats on every goal."""

from __future__ import annotations

from functools import partial
from itertools import combinations

from matplotlib.axes import Axes

from ck_experiment.report import page
from ck_experiment.report.charts import COLOURS, FAINT, Legend, chart, fit_axis, scatter
from ck_experiment.report.page import Section
from ck_experiment.report.results import Result, Study, error_bars, having
from ck_experiment.statistics import pareto

_MOST_CHARTS = 6
_MOST_ERROR_BARS = 200


def front(study: Study) -> Section:
    names = [goal.name for goal in study.goals]
    results = having(study.current(), *names)
    if len(names) < 2 or len(results) < 2:
        return Section("Pareto front", [])
    chosen = {id(point) for point in pareto.front([r.point for r in results], study.goals)}
    best = study.best_first([result for result in results if id(result.point) in chosen])
    beaten = [result for result in results if id(result.point) not in chosen]
    blocks = [
        chart(
            f"{y} against {x}",
            partial(_draw, study, best, beaten, x, y),
            _ideal(study, x, y),
            wide=len(names) == 2,
        )
        for x, y in list(combinations(names, 2))[:_MOST_CHARTS]
    ]
    rows = [[*map(r.point.params.get, study.choices), *map(r.cell, names)] for r in best]
    blocks.append(page.table([*study.choices, *names], rows))
    note = f"The points that no other beats on every goal: {len(best):,} of {len(results):,}"
    return Section("Pareto front", blocks, note, order=50)


def _ideal(study: Study, x: str, y: str) -> str:
    rises = {goal.name: goal.maximize for goal in study.goals}
    return f"{'upper' if rises[y] else 'lower'} {'right' if rises[x] else 'left'} is better"


def _draw(
    study: Study, best: list[Result], beaten: list[Result], x: str, y: str, axes: Axes
) -> Legend:
    def medians(results: list[Result], name: str) -> list[float]:
        return [result.median(name) for result in results]

    scatter(axes, medians(beaten, x), medians(beaten, y), FAINT)
    across, up = medians(best, x), medians(best, y)
    if len(study.goals) == 2:  # with more, the front is no line in this view
        axes.step(across, up, where="post", color=COLOURS[0], lw=1, alpha=0.5)
    if len(best) > _MOST_ERROR_BARS:
        scatter(axes, across, up, COLOURS[0])
    else:
        reach_x, reach_y = error_bars(best, x), error_bars(best, y)
        axes.errorbar(across, up, reach_y, reach_x, fmt="o", color=COLOURS[0], elinewidth=1)
    fit_axis(axes, "x", x, medians(best + beaten, x))
    fit_axis(axes, "y", y, medians(best + beaten, y))
    return {"on the front": COLOURS[0]} | ({"beaten": FAINT} if beaten else {})
