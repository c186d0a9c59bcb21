"""A section for each of the latest placement searches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ck_experiment import Point
from ck_experiment.report import page
from ck_experiment.report.page import Section
from ck_placement.record import KIND
from ck_placement.report.activity import activity
from ck_placement.report.costs import comparison, learning_curve
from ck_placement.report.graph import graph

_MOST_SEARCHES = 4


def sections(points: list[Point]) -> list[Section]:
    searches = defaultdict(list)
    for point in points:
        if point.recording.kind == KIND:
            searches[point.recording.id].append(point)
    latest = sorted(searches, reverse=True)[:_MOST_SEARCHES]
    return [_section(searches[name]) for name in latest]


def _section(points: list[Point]) -> Section:
    recording = points[0].recording
    details, title = recording.details, f"Placement of {recording.subject}"
    try:
        drawings = [graph(details), activity(details), *learning_curve(details)]
        blocks = [*drawings, *comparison(points), _operations(details)]
        note = f"{recording.time}, for {details['objective']}. {_verdict(details)}"
    except (LookupError, TypeError, ValueError) as error:  # the file may have been edited
        blocks = [page.facts({"recording": recording.id, "cause": repr(error)})]
        note = "This recording is damaged, and cannot be drawn"
    return Section(title, blocks, note, order=5)


def _verdict(details: Mapping[str, Any]) -> str:
    if better := details["better_baseline"]:
        return f"This is what {details['strategy']} found. The baseline {better} is better."
    first, *others = {node["device"] for node in details["nodes"]}
    if others:
        return f"The best is {details['best']}, on {len(others) + 1} devices."
    return f"One device is best: {details['devices'][first]}."


def _operations(details: Mapping[str, Any]) -> str:
    rows = [
        [
            node["id"],
            node["label"],
            details["devices"][node["device"]],
            page.Cell(f"{node['time']:.4g}", node["time"]),
        ]
        for node in details["nodes"]
    ]
    return page.folded("Every operation", page.table(["id", "name", "device", "time"], rows))
