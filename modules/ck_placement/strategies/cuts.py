"""Dynamic programming: the best way to cut a sequence of groups into one stretch a device."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ck_placement.problem import Placement, Problem
from ck_placement.search import Objective
from ck_placement.strategies.hypergraph import Hypergraph

_MOST_CHUNKS = 512
"""The tables are quadratic, so a longer sequence is cut only between chunks of groups."""
_RANDOM_ORDERS = 4

_Table = NDArray[np.float64]


def contiguous_cuts(
    graph: Hypergraph, objective: Objective, rng: random.Random
) -> Iterator[Placement]:
    """The best placements that give each device one stretch.

    Stretches form a pipeline, where the slowest counts, or run in turn, where they add up.
    """
    devices = range(len(graph.problem.devices))
    combine = np.maximum if objective == "throughput" else np.add
    for order in _orders(graph.problem, rng):
        for line in (devices, devices[::-1]):
            if (placement := _best_cut(graph, order, line, combine)) is not None:
                yield placement


def _orders(problem: Problem, rng: random.Random) -> Iterator[list[int]]:
    """The groups by their first nodes, in several orders in which the nodes can run."""
    yield list(range(len(problem.groups)))
    inputs: list[list[int]] = [[] for _ in problem.nodes]
    for tensor in problem.tensors:
        for consumer in tensor.consumers:
            inputs[consumer].append(tensor.producer)
    for _ in range(_RANDOM_ORDERS):
        for producers in inputs:
            rng.shuffle(producers)
        last_forward_first = sorted(
            range(len(inputs)), key=lambda node: (problem.nodes[node].is_backward, -node)
        )
        nodes = _on_demand(inputs, last_forward_first)
        yield list(dict.fromkeys(problem.group_of[node] for node in nodes))


def _on_demand(inputs: list[list[int]], wanted: list[int]) -> Iterator[int]:
    """Depth first, which keeps a branch together and a weight next to its reader."""
    seen = set()
    stack = [(node, False) for node in reversed(wanted)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((producer, False) for producer in inputs[node])]


def _best_cut(
    graph: Hypergraph, order: list[int], devices: Sequence[int], combine: np.ufunc
) -> Placement | None:
    count = min(len(order), _MOST_CHUNKS)
    chunk_of = np.argsort(order) * count // len(order)
    corners = _corners(graph, chunk_of.tolist())
    best = np.r_[0, np.full(count, np.inf)]
    starts = []
    for device in devices:
        totals = combine(best[:, None], _stretch_loads(graph, chunk_of, corners, device))
        starts.append(totals.argmin(axis=0))
        best = totals.min(axis=0)
    if best[count] == np.inf:
        return None
    device_of, end = np.empty(count, int), count
    for device, start in zip(devices[::-1], starts[::-1], strict=True):
        device_of[start[end] : end], end = device, start[end]
    return tuple(device_of[chunk_of].tolist())


def _corners(graph: Hypergraph, chunk_of: list[int]) -> NDArray[np.intp]:
    """Rows of start, end, net and sign. Summed over all starts and ends up to a stretch's own,
    a net's signs give 1 if the stretch has some of its groups and not all.
    """
    corners = []
    for index, net in enumerate(graph.nets):
        chunks = sorted({chunk_of[group] for group in net.groups})
        for before, chunk in zip([-1, *chunks], chunks, strict=False):
            corners += [(before + 1, chunk + 1, index, 1), (chunk + 1, chunk + 1, index, -1)]
        corners += [(0, chunks[-1] + 1, index, -1), (chunks[0] + 1, chunks[-1] + 1, index, 1)]
    return np.array(corners, np.intp).reshape(-1, 4)


def _stretch_loads(
    graph: Hypergraph, chunk_of: NDArray[np.intp], corners: NDArray[np.intp], device: int
) -> _Table:
    """By start and end, the device's load with those chunks; infinite if it cannot take them."""

    def totals(values: Sequence[float] | _Table) -> _Table:
        running = np.r_[0, np.bincount(chunk_of, values).cumsum()]
        return np.asarray(running - running[:, None], np.float64)

    problem = graph.problem
    times = np.array([times[device] for times in problem.group_times], np.float64)
    loads = totals(np.where(np.isinf(times), 0, times))
    starts, ends, nets, signs = corners.T
    copies = np.zeros_like(loads)
    copy_times = np.array([net.copy_times[device] for net in graph.nets])
    np.add.at(copies, (starts, ends), signs * copy_times[nets])
    loads += copies.cumsum(axis=0).cumsum(axis=1)
    loads[totals(np.isinf(times).astype(np.float64)) > 0] = np.inf
    loads[totals(problem.group_bytes) > problem.devices[device].memory_bytes] = np.inf
    loads[np.tril_indices_from(loads, -1)] = np.inf
    return loads
