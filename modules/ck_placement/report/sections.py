"""A section for each of the latest placement searches. Each is judged by its own objective."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ck_experiment import Point, Summary, number_text
from ck_experiment.report import page
from ck_experiment.report.page import Cell, Section
from ck_placement.record import KIND, MEASURED
from ck_placement.report.activity import activities
from ck_placement.report.costs import candidates, cost, learning_curve
from ck_placement.report.graph import graph

_MOST_SEARCHES = 4
_COSTS = {"step_time": "Step time", "throughput": "Time for each sample"}


def sections(points: list[Point]) -> list[Section]:
    searches = defaultdict(list)
    for point in points:
        if point.recording.kind == KIND:
            searches[point.recording.id].append(point)
    latest_first = [searches[name] for name in sorted(searches, reverse=True)]
    found = [_section(each) for each in latest_first[:_MOST_SEARCHES]]
    if len(searches) > 1:
        found.insert(1, _every_search(latest_first))
    return [replace(section, covers=tuple(searches)) for section in found]


def _section(points: list[Point]) -> Section:
    recording, unit = points[0].recording, _unit(points)
    details, title = recording.details, f"Placement of {recording.subject}"
    try:
        blocks = [_headline(details, points, unit), *activities(details, unit)]
        blocks += [*candidates(points, details["best"], unit), graph(details)]
        blocks += [*learning_curve(details, unit), _operations(details, unit)]
        title += f" for {details['objective']}"
        note = f"{recording.time}. {_verdict(details)}"
        note += "" if unit == "ms" else " Times are in the cost graph's own unit."
    except (LookupError, TypeError, ValueError) as error:  # the file may have been edited
        blocks = [page.facts({"recording": recording.id, "cause": repr(error)})]
        note = "This recording is damaged, and cannot be drawn"
    return Section(title, blocks, note, order=5)


def _unit(points: list[Point]) -> str:
    """A model is profiled in ms, and only it has a provenance. A cost graph names no unit."""
    is_model = points[0].recording.provenance or any(point.values(MEASURED) for point in points)
    return "ms" if is_model else "time units"


def _chosen(points: list[Point]) -> Point | None:
    """The search's answer, unless ``--where`` left it out."""
    best = points[0].recording.details.get("best")
    return next((point for point in points if point.params.get("placement") == best), None)


def _headline(details: Mapping[str, Any], points: list[Point], unit: str) -> str:
    figures = {}
    if chosen := _chosen(points):
        how = "measured" if chosen.values(MEASURED) else "predicted"
        value = f"{number_text(cost(chosen))} {unit}"
        figures[_COSTS[details["objective"]]] = Cell(value, detail=how)
        baselines = [
            point
            for point in points
            if point.details.get("baseline")
            and 0 < cost(point) < math.inf
            and point.details["group_devices"] != chosen.details["group_devices"]
        ]
        alone = [point for point in baselines if len(set(point.details["group_devices"])) == 1]
        for rival in (min(each, key=cost) for each in (baselines, alone) if each):
            name = f"{rival.params['placement']}{' alone' * (rival in alone)}"
            figures[f"Against {name}"] = _margin(chosen, rival, unit)
    used = len({node["device"] for node in details["nodes"]})
    figures["Devices used"] = Cell(f"{used} of {len(details['devices'])}")
    return page.tiles(figures)


def _margin(chosen: Point, rival: Point, unit: str) -> Cell:
    change = cost(chosen) / cost(rival) - 1
    detail = f"which takes {number_text(cost(rival))} {unit}"
    spans = [Summary.of(times).ci95 for p in (chosen, rival) if (times := p.values(MEASURED))]
    ends = [span for span in spans if span]
    if len(ends) == 2 and max(low for low, _ in ends) <= min(high for _, high in ends):
        return Cell("A tie", detail=f"{change:+.1%}, within the noise", tone="note")
    tone = "good" if change < 0 else "bad" if change else ""
    return Cell(f"{change:+.1%}", detail=detail, tone=tone)


def _every_search(searches: list[list[Point]]) -> Section:
    rows = []
    for points in searches:
        recording, chosen = points[0].recording, _chosen(points)
        value = chosen and Cell(f"{number_text(cost(chosen))} {_unit(points)}", cost(chosen))
        objective, *how = map(recording.details.get, ("objective", "strategy", "seed"))
        rows.append([objective, value, *how, recording.subject, recording.time])
    table = page.table(["objective", "cost", "strategy", "seed", "graph", "recorded"], rows)
    note = "Latest first. Costs compare only for one graph and objective."
    return Section("Every search", [table], note, order=5)


def _verdict(details: Mapping[str, Any]) -> str:
    if better := details["better_baseline"]:
        return f"This is what {details['strategy']} found. The baseline {better} is better."
    first, *others = {node["device"] for node in details["nodes"]}
    if others:
        return f"The best is {details['best']}, on {len(others) + 1} devices."
    return f"One device is best: {details['devices'][first]}."


def _operations(details: Mapping[str, Any], unit: str) -> str:
    rows = [
        [
            node["id"],
            node["label"],
            details["devices"][node["device"]],
            page.Cell(f"{node['time']:.4g}", node["time"]),
        ]
        for node in details["nodes"]
    ]
    return page.folded("Every operation", page.table(["id", "name", "device", unit], rows))
