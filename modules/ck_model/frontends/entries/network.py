"""A model entry as a graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ck import CkError, did_you_mean
from ck_model.data.dataset import InputSpec
from ck_model.frontends.entries.layers import LAYERS, RUNNING
from ck_model.frontends.entries.wiring import Node, read_nodes
from ck_model.frontends.network import Trainable, blaming_node, both_graphs, build_graph
from ck_model.frontends.selection import matches
from ck_model.graph.graph import Graph
from ck_model.graph.values import Array, Shape, Value, Weight, constant, format_shape, origin
from ck_model.operators.registry import OPERATORS, Operator, find_operator

UNUSED_RANDOM_NUMBERS = {"BatchNormalization": 3, "Clip": 2, "Dropout": 1}
"""Skipped after these ops, so that a seed gives the same weights in every release."""


class EntryNetwork:
    def __init__(self, meta: Mapping[str, Any]) -> None:
        self._nodes = read_nodes(meta)
        self._max_gradient_norm = meta.get("max_gradient_norm")
        reads_tokens = any(node.op == "Embedding" for node in self._nodes)
        shape = tuple(map(int, meta["input"]["shape"]))
        self.inputs = [InputSpec(meta["input"]["name"], "int" if reads_tokens else "float", shape)]

    def for_training(
        self, inputs: Sequence[Value], train: Sequence[str], classes: int | None
    ) -> Trainable:
        nodes = self._nodes if classes is None else _with_classes(self._nodes, classes)
        weights = _Weights(train)
        graphs = both_graphs(partial(self._forward, nodes, inputs[0], weights), inputs)
        names = [node.name for node in nodes]
        return Trainable(*graphs, [*weights.declared.values()], names, (), self._max_gradient_norm)

    def for_prediction(self, inputs: Sequence[Value], archive: Mapping[str, Array]) -> Graph:
        """With the weights of an archive that a training run saved."""
        weights = _Weights(known=from_archive(archive))
        return build_graph(partial(self._forward, self._nodes, inputs[0], weights), inputs)[0]

    def _forward(self, nodes: Sequence[Node], source: Value, weights: "_Weights") -> list[Value]:
        results = {self.inputs[0].name: source}
        for node in nodes:
            with origin(node.name), blaming_node(node.name, node.op):
                results[node.name] = _apply(node, [results[name] for name in node.inputs], weights)
            weights.stream_position += UNUSED_RANDOM_NUMBERS.get(node.op, 0)
        return [results[nodes[-1].name]]


class _Weights:
    def __init__(self, train: Sequence[str] = (), known: Mapping[str, Array] | None = None) -> None:
        self._train = train
        self.declared = {name: constant(values) for name, values in (known or {}).items()}
        self.stream_position = 0

    def declare(
        self, node: Node, name: str, shape: Shape, *, fan_in: int = 0, value: float = 0
    ) -> Value:
        full = f"{node.name}/{name}"
        if full not in self.declared:
            learns = name not in RUNNING and (
                matches(full, self._train) if self._train else not node.frozen
            )
            # LeCun's variance of 1/fan_in keeps the first scores near zero, so that the first loss
            # is close to that of guessing and makes a fair yardstick for divergence.
            start, bound = (None, math.sqrt(3 / fan_in)) if fan_in else (value, 0.0)
            weight = Weight(
                full, "trained" if learns else "frozen", start, bound, self.stream_position
            )
            self.declared[full] = Value(weight, (), shape)
            self.stream_position += math.prod(shape)
        return self.declared[full]


def _apply(node: Node, inputs: Sequence[Value], weights: _Weights) -> Value:
    attributes = {name: _whole(value) for name, value in node.attributes.items()}
    if node.op in LAYERS:
        declare = partial(weights.declare, node)
        return Operator(partial(LAYERS[node.op], declare))(inputs, attributes)[0]
    if (operator := find_operator(node.op)) is None:
        hint = did_you_mean(node.op, [*LAYERS, *OPERATORS]) or "docs/models.md lists the ops"
        raise CkError("unknown op", hint=hint)
    # Broadcasting across ranks would line the batch up with some other axis.
    if len({value.rank for value in inputs}) > 1:
        shapes = " and ".join(format_shape(value.shape[1:]) for value in inputs)
        raise CkError(f"it needs inputs with as many axes as each other, not {shapes}")
    result = operator(inputs, attributes)[0]
    if result.shape[:1] != inputs[0].shape[:1]:
        raise CkError("its result must keep axis 0, which is the batch")
    return result


def _whole(value: Any) -> Any:
    """JSON Schema takes 3.0 for an integer."""
    if isinstance(value, list):
        return [*map(_whole, value)]
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        else value
    )


def _with_classes(nodes: Sequence[Node], classes: int) -> list[Node]:
    """The last node that chooses its own width is the head."""
    for at, node in reversed([*enumerate(nodes)]):
        for key in node.attributes.keys() & {"out_features", "out_channels"}:
            if node.attributes[key] > 1 or classes > 2:
                node = replace(node, attributes={**node.attributes, key: classes})
            return [*nodes[:at], node, *nodes[at + 1 :]]
    return [*nodes]


def to_archive(weights: Mapping[str, Array]) -> dict[str, Array]:
    """An archive has a node's running mean and variance as the two rows of `running`."""
    archive = dict(weights)
    for name in weights:
        if name.endswith(f"/{RUNNING[0]}"):
            node = name.removesuffix(RUNNING[0])
            archive[f"{node}running"] = np.stack([archive.pop(node + row) for row in RUNNING])
    return archive


def from_archive(archive: Mapping[str, Array]) -> dict[str, Array]:
    weights = dict(archive)
    for name in archive:
        if name.endswith("/running"):
            rows = (name.removesuffix("running") + row for row in RUNNING)
            weights |= zip(rows, weights.pop(name), strict=True)
    return weights
