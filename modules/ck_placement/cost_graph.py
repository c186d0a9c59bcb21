"""Reading cost graphs and experts' splits of them, as in ``schemas/cost-graph.schema.json``."""

from __future__ import annotations

import difflib
import graphlib
import heapq
import json
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import CkError, read_document
from ck_placement.feasibility import any_placement, broken_rule, listed
from ck_placement.problem import Device, Node, Placement, Problem, Tensor

MAX_NODES = 20_000
MAX_EDGES = 100_000
MAX_DEVICES = 64
"""Of each kind."""
MAX_COSTS_OF_A_NODE = 64
MAX_NUMBER = 1e30

_RULE_KEYS = ("supportedOnFpga", "size", "colorClass")

_Edges = dict[str, dict[str, float]]
"""Costs by source, then destination."""


def read_graph(path: Path | str) -> Problem:
    """Read a graph as a feasible problem, with devices ``cpu0``, ... and ``acc0``, ..."""
    document = read_document(path)
    try:
        problem = _problem(_Fields(document, "the graph"))
        any_placement(problem)
    except CkError as error:
        raise CkError(f"{path}: {error.message}", hint=error.hint) from error
    return problem


def read_expert(path: Path | str, problem: Problem) -> Placement:
    """Read an expert's split. A node that it leaves out goes with the rest of its group."""
    document = read_document(path)
    try:
        placement = _split(_Fields(document, "the split"), problem)
        if fault := broken_rule(problem, placement):
            raise CkError(fault)
    except CkError as error:
        raise CkError(f"{path}: {error.message}") from error
    return placement


@dataclass(frozen=True)
class _Fields:
    """An object of the file, whose errors say where it is."""

    values: Mapping[str, Any]
    place: str

    def number(self, key: str, default: float | None = None) -> float:
        value = self._get(key, default)
        if type(value) not in (int, float) or not 0 <= value <= MAX_NUMBER:
            raise self._wrong(key, f"a number from 0 to {MAX_NUMBER:g}")
        return float(value)

    def count(self, key: str, most: int) -> int:
        value = self._get(key)
        if type(value) not in (int, float) or value not in range(most + 1):
            raise self._wrong(key, f"a whole number from 0 to {most}")
        return int(value)

    def flag(self, key: str, default: bool) -> bool:
        if (value := self._get(key, default)) not in (0, 1):
            raise self._wrong(key, "true, false, 1 or 0")
        return bool(value)

    def id(self, key: str) -> str:
        if (name := _id(self._get(key))) is None:
            raise self._wrong(key, "a whole number or a string")
        return name

    def array(self, key: str, most: int, default: list[Any] | None = None) -> list[Any]:
        if not isinstance(items := self._get(key, default), list):
            raise self._wrong(key, "a list")
        if len(items) > most:
            raise CkError(f"{self.place} has {len(items):,} {key}, and the limit is {most:,}")
        return items

    def objects(self, key: str, most: int, default: list[Any] | None = None) -> list[_Fields]:
        objects = []
        for index, item in enumerate(self.array(key, most, default)):
            if not isinstance(item, dict):
                raise CkError(f"{key}[{index}] must be an object, not {_shown(item)}")
            objects.append(_Fields(item, f"{key}[{index}]"))
        return objects

    def _get(self, key: str, default: object = None) -> Any:
        value = self.values.get(key)
        if value is None and default is None:
            raise CkError(f"{self.place} has no {key}")
        return default if value is None else value

    def _wrong(self, key: str, expected: str) -> CkError:
        return CkError(f"{key} of {self.place} must be {expected}, not {_shown(self.values[key])}")


def _id(value: object) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, str) else None


def _shown(value: object) -> str:
    return json.dumps(value, default=str, skipkeys=True)[:40]


def _problem(graph: _Fields) -> Problem:
    records = _records(graph)
    devices = _devices(graph)
    edges = _edges(graph, records)
    index_of = {name: index for index, name in enumerate(_running_order(edges))}
    groups: dict[Hashable, list[int]] = {}
    for name, index in index_of.items():
        has_class = records[name].values.get("colorClass") is not None
        groups.setdefault(records[name].id("colorClass") if has_class else index, []).append(index)
    return Problem(
        devices=devices,
        nodes=[_node(name, records[name], devices) for name in index_of],
        tensors=[t for name in index_of for t in _tensors(name, edges[name], index_of, devices)],
        groups=[tuple(group) for group in groups.values()],
    )


def _records(graph: _Fields) -> dict[str, _Fields]:
    records: dict[str, _Fields] = {}
    for record in graph.objects("nodes", MAX_NODES):
        if (name := record.id("id")) in records:
            raise CkError(f"duplicate id: {record.place} is the second node with the id {name}")
        records[name] = _Fields(record.values, f"node {name}")
    if not records:
        raise CkError("the graph has no nodes")
    _check_spelling(records.values())
    return records


def _check_spelling(nodes: Iterable[_Fields]) -> None:
    """Refuse a misspelt rule. Other tools' keys are ignored."""
    holders = {str(key): node for node in nodes for key in node.values}
    for rule in _RULE_KEYS:
        for key, node in holders.items():
            is_alike = difflib.get_close_matches(key.lower(), [rule.lower()], cutoff=0.85)
            if is_alike and rule not in node.values:
                raise CkError(f"{node.place} has the key {key}", hint=f"did you mean {rule}?")


def _devices(graph: _Fields) -> list[Device]:
    cpus, accelerators = graph.count("maxCPUs", MAX_DEVICES), graph.count("maxFPGAs", MAX_DEVICES)
    memory_bytes = graph.number("maxSizePerFPGA")
    return [
        *(Device(f"cpu{index}", True) for index in range(cpus)),
        *(Device(f"acc{index}", False, memory_bytes) for index in range(accelerators)),
    ]


def _node(name: str, record: _Fields, devices: Iterable[Device]) -> Node:
    on_host = record.number("cpuLatency")
    is_supported = record.flag("supportedOnFpga", default=True)
    on_accelerator = record.number("fpgaLatency") if is_supported else math.inf
    return Node(
        id=name,
        times=tuple(on_host if device.is_host else on_accelerator for device in devices),
        size_bytes=record.number("size", default=0),
        label=_id(record.values.get("name")) or "",
        is_backward=record.flag("isBackwardNode", default=False),
    )


def _edges(graph: _Fields, names: Iterable[str]) -> _Edges:
    edges: _Edges = {name: {} for name in names}
    for edge in graph.objects("edges", MAX_EDGES):
        source, destination = edge.id("sourceId"), edge.id("destId")
        place = f"edge {source} -> {destination}"
        for end in (source, destination):
            if end not in edges:
                raise CkError(f"dangling {place}: there is no node {end}")
        cost = _Fields(edge.values, place).number("cost")
        edges[source][destination] = max(cost, edges[source].get(destination, 0))
    return edges


def _running_order(edges: _Edges) -> list[str]:
    """A topological order, as near to the file's as the edges allow."""
    position = {name: index for index, name in enumerate(edges)}
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(edges, ()))
    for source, destinations in edges.items():
        for destination in destinations:
            sorter.add(destination, source)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        shown = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-10:]]
        raise CkError(f"the edges form a cycle: {' -> '.join(shown)}") from None
    order, ready = [], list[tuple[int, str]]()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (position[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def _tensors(
    source: str, costs: Mapping[str, float], index_of: Mapping[str, int], devices: Iterable[Device]
) -> Iterable[Tensor]:
    """The tensors.

    A device pays for a producer once, at the dearest of its edges that enter or leave.

    So each higher cost is one more tensor, of the difference, for the edges that cost as much.
    """
    levels = sorted(set(costs.values()))
    if len(levels) > MAX_COSTS_OF_A_NODE:
        raise CkError(
            f"the edges from node {source} have {len(levels):,} different costs, "
            f"and the limit is {MAX_COSTS_OF_A_NODE}"
        )
    for below, level in zip([0.0, *levels], levels, strict=False):
        yield Tensor(
            producer=index_of[source],
            consumers=tuple(sorted(index_of[end] for end, cost in costs.items() if cost >= level)),
            copy_times=tuple(0.0 if device.is_host else level - below for device in devices),
        )


def _split(split: _Fields, problem: Problem) -> Placement:
    group_of = {node.id: group for node, group in zip(problem.nodes, problem.group_of, strict=True)}
    chosen: dict[int, tuple[str, int]] = {}
    read = _placed_nodes if "placement" in split.values else _listed_nodes
    for name, device in read(split, problem):
        if name not in group_of:
            raise CkError(f"the graph has no node {name}")
        other, earlier = chosen.setdefault(group_of[name], (name, device))
        if earlier != device:
            both = f"{problem.devices[earlier].name} and {problem.devices[device].name}"
            if other == name:
                raise CkError(f"node {name} is on both {both}")
            raise CkError(f"nodes {other} and {name} must share a device, but are on {both}")
    if missing := [name for name, group in group_of.items() if group not in chosen]:
        raise CkError(f"no device is given for these nodes or their colorClass: {listed(missing)}")
    return tuple(chosen[group][1] for group in range(len(problem.groups)))


def _placed_nodes(split: _Fields, problem: Problem) -> Iterable[tuple[str, int]]:
    """The nodes' devices, from a file such as ``ck place`` writes."""
    names = [device.name for device in problem.devices]
    if not isinstance(devices := split.values["placement"], dict):
        raise CkError("placement must map node ids to devices")
    for node, device in devices.items():
        if device not in names:
            raise CkError(f"node {node} is on {_shown(device)}, not one of {listed(names)}")
        yield str(node), names.index(device)


def _listed_nodes(split: _Fields, problem: Problem) -> Iterable[tuple[str, int]]:
    if not split.values.keys() & {"cpus", "fpgas"}:
        raise CkError("a split needs the key placement, or else cpus and fpgas")
    for key, is_host in (("cpus", True), ("fpgas", False)):
        devices = [index for index, d in enumerate(problem.devices) if d.is_host == is_host]
        for position, part in enumerate(split.objects(key, MAX_DEVICES, default=[])):
            for value in part.array("nodes", MAX_NODES):
                if position >= len(devices):
                    raise CkError(f"{part.place} has nodes, but there are {len(devices)} {key}")
                yield _id(value) or _shown(value), devices[position]
