"""The graph from left to right, coloured by device."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ck_experiment.report.charts import FAINT, INK, Legend, chart, is_narrow, short
from ck_experiment.report.page import counted
from ck_placement.report.palette import colour

_MOST_NAMED = 40
_MOST_NAMED_COLUMNS = 12
_MOST_STAGES = 64
_BEND_STEPS = [step / 16 for step in range(17)]

_Spot = tuple[float, float]


def graph(details: Mapping[str, Any]) -> str:
    nodes, edges = details["nodes"], details["edges"]
    stages = _stages(len(nodes), edges)
    if len(nodes) <= _MOST_NAMED:
        spots, draw = _layered(stages, edges), _each_node
        rows, note = max(Counter(stages).values()) + 1, "A dot is an operation"
        rows += 3 if max(stages) >= _MOST_NAMED_COLUMNS else 0  # room for the names below
    else:
        scale = min(1, _MOST_STAGES / (max(stages) + 1))
        spots = [(int(s * scale), node["device"]) for s, node in zip(stages, nodes, strict=True)]
        draw, rows = _lanes, len(details["devices"])
        note = "A dot is one device's operations at about the same depth"
    note = f"{counted(len(nodes), 'operation')}. {note}, and grows with time taken."
    height = min(1 + 0.42 * rows, 12)
    return chart("Graph by device", partial(draw, details, spots), note, height=height, wide=True)


def _stages(count: int, edges: list[list[int]]) -> list[int]:
    """Each node's column, near its first consumer so that weights do not crowd the start."""
    consumers = defaultdict(list)
    stages = [0] * count
    for producer, consumer in sorted(edges):
        consumers[producer].append(consumer)
        stages[consumer] = max(stages[consumer], stages[producer] + 1)
    for producer in reversed(consumers):
        stages[producer] = min(stages[consumer] for consumer in consumers[producer]) - 1
    return stages


def _layered(stages: list[int], edges: list[list[int]]) -> list[_Spot]:
    """Order each stage's nodes like their producers, so that few edges cross."""
    heights: dict[int, float] = {}
    for stage in sorted(set(stages)):
        members = [node for node, each in enumerate(stages) if each == stage]
        pull = {n: fmean([heights[a] for a, b in edges if b == n] or [0]) for n in members}
        for place, node in enumerate(sorted(members, key=pull.__getitem__)):
            heights[node] = place - (len(members) - 1) / 2
    return [(stage, heights[node]) for node, stage in enumerate(stages)]


def _each_node(details: Mapping[str, Any], spots: list[_Spot], axes: Axes) -> Legend:
    nodes, columns = details["nodes"], int(max(x for x, _ in spots)) + 1
    uses = Counter(node["label"] for node in nodes)
    names = [n["label"] if n["label"] and uses[n["label"]] == 1 else n["id"] for n in nodes]
    reach = max(abs(y) for _, y in spots) + 0.9
    axes.set(xlim=(-0.6, columns - 0.4), ylim=(reach, -reach), yticks=[])
    if is_narrow(axes) and columns > 4:  # no room for names, which the table of operations has
        axes.set_axis_off()
    elif columns > _MOST_NAMED_COLUMNS:
        by_time = sorted(range(len(nodes)), key=lambda node: nodes[node]["time"])
        slowest = {spots[node][0]: short(names[node], 22) for node in by_time}
        axes.set_xticks(list(slowest), list(slowest.values()), rotation=40, ha="right", fontsize=8)
        axes.set_xlabel("the slowest operation of each column")
    else:
        axes.set_axis_off()
        for name, spot in zip(names, spots, strict=True):
            text = short(name, 10 if is_narrow(axes) else min(max(14, 160 // columns), 30))
            axes.annotate(text, spot, (0, -16), textcoords="offset points", ha="center", fontsize=8)
    return _draw(details, spots, axes)


def _lanes(details: Mapping[str, Any], spots: list[_Spot], axes: Axes) -> Legend:
    names = [short(name) for name in details["devices"]]
    axes.set_yticks(range(len(names)), names)
    axes.set(xticks=[], xlabel="depth in the graph →", ylim=(len(names) - 0.4, -0.7))
    axes.margins(x=0.015)
    return _draw(details, spots, axes)


def _draw(details: Mapping[str, Any], spots: list[_Spot], axes: Axes) -> Legend:
    """Draw the graph. Nodes on one spot become one dot, and their edges one line."""
    times: dict[_Spot, float] = defaultdict(float)
    devices = {}
    for node, spot in zip(details["nodes"], spots, strict=True):
        times[spot] += node["time"]
        devices[spot] = node["device"]
    links = sorted({(spots[a], spots[b]) for a, b in details["edges"] if spots[a] != spots[b]})
    lines = LineCollection(
        [_bent(*link) for link in links],
        colors=[FAINT if devices[a] == devices[b] else INK for a, b in links],
        linewidths=0.9,
        alpha=min(0.8, 8 / math.sqrt(len(links) or 1)),
        rasterized=len(links) > 300,
        zorder=1,
    )
    axes.add_collection(lines)
    longest = max(times.values()) or 1
    scale = 0.3 if is_narrow(axes) else 1
    sizes = [scale * (18 + 170 * time / longest) for time in times.values()]
    xs, ys = zip(*times, strict=True)
    axes.scatter(xs, ys, sizes, [colour(devices[spot]) for spot in times], linewidths=0, zorder=2)
    counts = sorted(Counter(node["device"] for node in details["nodes"]).items())
    return {f"{details['devices'][d]}: {counted(n, 'operation')}": colour(d) for d, n in counts}


def _bent(start: _Spot, end: _Spot) -> list[_Spot]:
    """An edge's path, arched if it skips stages so as not to touch the dots between."""
    across, down = end[0] - start[0], end[1] - start[1]
    arch = 2.4 * (1 - 1 / math.sqrt(max(across, 1)))
    return [(start[0] + t * across, start[1] + t * down - arch * t * (1 - t)) for t in _BEND_STEPS]
