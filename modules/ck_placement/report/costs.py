"""What each placement costs, predicted and measured, and how the search went."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from ck_experiment import Point, Summary, number_text
from ck_experiment.report import page
from ck_experiment.report.charts import COLOURS, FAINT, Legend, chart, fit_axis
from ck_placement.record import MEASURED, PREDICTED


def learning_curve(details: Mapping[str, Any], unit: str) -> list[str]:
    steps = [step for step in details["learning"] if step["best"] is not None]
    note = f"{details['strategy']}, {page.counted(details['evaluations'], 'evaluation')}"
    draw = partial(_learning, steps, unit)
    return [chart("Learning curve", draw, note, height=2.2, wide=True)] if steps else []


def cost(point: Point) -> float:
    """The measured time, else the predicted one. It is infinite for what was ruled out."""
    medians = (point.median(name) for name in (MEASURED, PREDICTED))
    return next((median for median in medians if median is not None), math.inf)


def candidates(points: list[Point], best: str, unit: str) -> list[str]:
    """The placements that work, best first, and folded away the baselines that cannot."""
    placed = sorted((point for point in points if "group_devices" in point.details), key=cost)
    rows = [_row(point, best, unit) for point in placed]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    columns.sort(key=lambda name: name == "status")
    blocks = [page.table(columns, [[row.get(name) for name in columns] for row in rows])]
    if unfit := [point for point in points if "group_devices" not in point.details]:
        reasons = [(point.params["placement"], point.error) for point in unfit]
        summary = f"{page.counted(len(unfit), 'baseline')} cannot hold or run this graph"
        blocks.append(page.folded(summary, page.table(["baseline", "reason"], reasons)))
    return list(blocks if rows else blocks[1:])


def _row(point: Point, best: str, unit: str) -> dict[str, object]:
    name, predicted = point.params["placement"], point.median(PREDICTED)
    row: dict[str, object] = {"placement": name}
    if times := point.values(MEASURED):
        found = Summary.of(times)
        interval = " to ".join(map(number_text, found.ci95 or ()))
        row["measured ms"] = page.Cell(number_text(found.median), found.median, interval)
    if predicted is not None:
        row[f"predicted {unit}"] = page.Cell(number_text(predicted), predicted)
        if measured := point.median(MEASURED):
            row["error"] = page.Cell(f"{predicted / measured - 1:+.1%}", predicted / measured)
    row["devices"] = len(set(point.details["group_devices"]))
    if point.error:
        row["status"] = page.Cell("ruled out", detail=point.error, tone="bad")
    elif name == best:
        row["status"] = page.Cell("chosen", tone="good")
    return row


def _learning(steps: list[dict[str, float]], unit: str, axes: Axes) -> Legend:
    fitted = [step for step in steps if step["mean"] is not None]
    means, bests = [step["mean"] for step in fitted], [step["best"] for step in steps]
    evaluations = [step["evaluation"] for step in steps]
    axes.plot([step["evaluation"] for step in fitted], means, ".", color=FAINT, ms=3)
    axes.step(evaluations, bests, "-o", where="post", color=COLOURS[0], markevery=[-1])
    legend = {"mean of those tried": FAINT, "best so far": COLOURS[0]}
    if failed := [step["evaluation"] for step in steps if step["failed"]]:
        along_the_top = axes.get_xaxis_transform()
        axes.plot(failed, [0.98] * len(failed), "|", color=COLOURS[5], transform=along_the_top)
        legend["some tried did not fit"] = COLOURS[5]
    fit_axis(axes, "x", "evaluation", [0, evaluations[-1]])
    fit_axis(axes, "y", unit, [*means, *bests])
    return legend
