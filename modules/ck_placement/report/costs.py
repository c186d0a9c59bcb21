"""How the search went, and how its predictions compare with measurements."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from statistics import median
from typing import Any

from matplotlib.axes import Axes

from ck_experiment import Point, number_text
from ck_experiment.report import page
from ck_experiment.report.charts import BAD, COLOURS, FAINT, Legend, chart, fit_axis, short
from ck_placement.record import MEASURED, PREDICTED

_BARS = {"predicted": FAINT, "measured (median)": COLOURS[0]}


def learning_curve(details: Mapping[str, Any]) -> list[str]:
    steps = [step for step in details["learning"] if step["best"] is not None]
    note = f"{details['strategy']}, {page.counted(details['evaluations'], 'evaluation')}"
    return [chart("Learning curve", partial(_learning, steps), note)] if steps else []


def comparison(points: list[Point]) -> list[str]:
    costs = {str(p.params["placement"]): _costs(p) for p in points if p.values(PREDICTED)}
    costs = dict(sorted(costs.items(), key=lambda pair: (-len(pair[1]), pair[1][-1])))
    measured = {name: pair for name, pair in costs.items() if len(pair) == 2}
    if not measured:
        return [chart("Predicted cost", partial(_bars, costs), "Nothing was measured")]
    rows = [
        [name, _number(guess), _number(time), _error(guess, time)]
        for name, (guess, time) in measured.items()
    ]
    return [
        chart("Predicted and measured", partial(_bars, costs), "Milliseconds a step"),
        page.table(["placement", "predicted ms", "measured ms", "error"], rows),
    ]


def _costs(point: Point) -> list[float]:
    """The prediction, and then the measurement if there is one."""
    return [median(values) for name in (PREDICTED, MEASURED) if (values := point.values(name))]


def _number(value: float) -> page.Cell:
    return page.Cell(number_text(value), value)


def _error(predicted: float, measured: float) -> page.Cell:
    if not measured:
        return page.Cell()
    return page.Cell(f"{predicted / measured - 1:+.1%}", predicted / measured)


def _learning(steps: list[dict[str, float]], axes: Axes) -> Legend:
    fitted = [step for step in steps if step["mean"] is not None]
    means, bests = [step["mean"] for step in fitted], [step["best"] for step in steps]
    evaluations = [step["evaluation"] for step in steps]
    axes.plot([step["evaluation"] for step in fitted], means, ".", color=FAINT, ms=3)
    axes.step(evaluations, bests, "-o", where="post", color=COLOURS[0], markevery=[-1])
    legend = {"mean of those tried": FAINT, "best so far": COLOURS[0]}
    if failed := [step["evaluation"] for step in steps if step["failed"]]:
        along_the_top = axes.get_xaxis_transform()
        axes.plot(failed, [0.98] * len(failed), "|", color=BAD, transform=along_the_top)
        legend["some failed"] = BAD
    fit_axis(axes, "x", "evaluation", [0, evaluations[-1]])
    fit_axis(axes, "y", "cost", [*means, *bests])
    return legend


def _bars(costs: Mapping[str, list[float]], axes: Axes) -> Legend:
    for row, values in enumerate(costs.values()):
        height = 0.7 / len(values)
        places = [row - 0.35 + height * (n + 0.5) for n in range(len(values))]
        bars = axes.barh(places, values, height, color=list(_BARS.values()))
        axes.bar_label(bars, [number_text(value) for value in values], padding=3, fontsize=7)
    axes.set_yticks(range(len(costs)), [short(name, 20) for name in costs])
    axes.invert_yaxis()
    axes.margins(x=0.18)
    axes.grid(False, axis="y")
    fit_axis(axes, "x", "", [0, *(value for values in costs.values() for value in values)])
    return _BARS if any(len(values) > 1 for values in costs.values()) else {}
