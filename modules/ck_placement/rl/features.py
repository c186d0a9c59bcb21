"""What the policy is told of each cluster: its types, shapes and adjacency, and its costs."""

from __future__ import annotations

import numpy as np

from ck_placement.problem import Node, Problem
from ck_placement.rl.clusters import Cluster, links
from ck_placement.rl.lstm import Array

_AXES = 4
_POSITIONS = 512


def features(problem: Problem, clusters: list[Cluster]) -> Array:
    """A row for each cluster. Multiplying it by learned weights gives the embedding."""
    members = [
        [problem.nodes[node] for group in cluster.groups for node in problem.groups[group]]
        for cluster in clusters
    ]
    parts = _types(members), _shapes(members), _costs(members), _adjacency(problem, clusters)
    return np.hstack(parts)


def _types(members: list[list[Node]]) -> Array:
    """The share of each type, so that a cluster gets the mean of its types' embeddings."""
    kinds = dict.fromkeys((node.kind, node.is_backward) for nodes in members for node in nodes)
    columns = {kind: column for column, kind in enumerate(kinds)}
    shares = np.zeros((len(members), len(columns)))
    for row, nodes in enumerate(members):
        for node in nodes:
            shares[row, columns[node.kind, node.is_backward]] += 1 / len(nodes)
    return shares


def _shapes(members: list[list[Node]]) -> Array:
    """The features of the largest output's shape."""
    shapes = np.zeros((len(members), _AXES))
    for row, nodes in enumerate(members):
        shape = max((node.shape for node in nodes), key=lambda s: np.prod(s, dtype=float))[-_AXES:]
        shapes[row, : len(shape)] = shape
    return _scaled(np.log1p(shapes))


def _costs(members: list[list[Node]]) -> Array:
    """The features of cost, which alone tell apart the nodes of a cost graph."""
    sums = np.array([np.sum([(*n.times, n.size_bytes) for n in ns], axis=0) for ns in members])
    return _scaled(np.nan_to_num(sums, posinf=0))


def _adjacency(problem: Problem, clusters: list[Cluster]) -> Array:
    """Which cluster it is, which feed it, and which it feeds."""
    positions = np.arange(len(clusters)) % _POSITIONS
    own, inputs, outputs = np.zeros((3, len(clusters), min(len(clusters), _POSITIONS)))
    own[np.arange(len(clusters)), positions] = 1
    for producer, consumer in links(problem, clusters):
        inputs[consumer, positions[producer]] = outputs[producer, positions[consumer]] = 1
    shared = [side / np.maximum(side.sum(axis=1, keepdims=True), 1) for side in (inputs, outputs)]
    return np.hstack([own, *(side / 2 for side in shared)])


def _scaled(columns: Array) -> Array:
    """The values scaled to a mean of 0 and a range of 1."""
    spread = np.ptp(columns, axis=0)
    scaled: Array = (columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return scaled
