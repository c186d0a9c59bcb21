"""Reads the forward graph that `ck lower` wrote. The gradients are left to the framework."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nodes import Kernels, Node, in_order, leaves
from numpy.typing import NDArray
from patterns import as_one_call, join_slices

from ck import CkError
from ck_model.passes.optimizers import Optimizer
from ck_model.plans.plan import Plan
from ck_model.plans.weights import as_shaped, word_type
from ck_model.run_files import Run

LEAVES = ("Input", "Weight", "Constant")
TAKE_BOOLEANS = ("int_equal", "int_maximum", "int_minimum")


@dataclass(frozen=True)
class Network:
    folder: Path
    plan: Plan
    optimizer: Optimizer
    loss: Node
    """Of a training step, with dropout and the batch's statistics."""
    test: tuple[Node, Node]
    """The loss and the scores."""

    @property
    def ports(self) -> list[str]:
        """The names of a batch's arrays."""
        return [port.name for port in (*self.plan.inputs, self.plan.labels)]

    @property
    def trained(self) -> list[str]:
        return [tensor.name for tensor in self.plan.trained]

    def initial_values(self) -> Iterator[tuple[Node, NDArray[Any]]]:
        """Each weight and constant. They are read one by one, to keep them out of peak memory."""
        stored, offset = {}, 0
        for parameter in self.plan.parameters:
            stored[parameter.tensor.name] = parameter, offset
            offset += 4 * parameter.tensor.size
        with np.load(self.folder / "graph.npz") as constants:
            for node in leaves([self.loss, *self.test], "Weight", "Constant"):
                if node.kind == "Constant":
                    values = constants[node["name"]]
                else:
                    parameter, offset = stored[node["name"]]
                    tensor, file = parameter.tensor, self.folder / "weights.bin"
                    words = np.fromfile(file, word_type(tensor), tensor.size, offset=offset)
                    values = as_shaped(parameter, words)
                yield node, values.astype(bool) if node.dtype == "bool" else values


def read_network(folder: Path, run: Run, kernels: Kernels) -> Network:
    document = json.loads((folder / "graph.json").read_text())
    nodes: list[Node] = []
    with np.load(folder / "graph.npz") as constants:
        for value in document["values"]:
            if value["primitive"] == "Constant" and not value["shape"]:
                value["attributes"]["number"] = constants[value["attributes"]["name"]].item()
            node = _node(value, [nodes[number] for number in value["inputs"]], kernels)
            nodes.append(as_one_call(node, kernels))
    loss, *test = (nodes[document["results"][name]] for name in ("loss", "test_loss", "scores"))
    join_slices(in_order([loss, *test]))
    if unknown := {node.kind for node in in_order([loss, *test])} - {*kernels, *LEAVES}:
        raise CkError(f"this engine cannot compute {', '.join(sorted(unknown))}")
    return Network(folder, run.plan, Optimizer(**run.facts["optimizer"]), loss, (test[0], test[1]))


def _node(value: Mapping[str, Any], inputs: Sequence[Node], kernels: Kernels) -> Node:
    kind, attributes = value["primitive"], value["attributes"]
    shape, dtype = tuple(value["shape"]), value["dtype"]
    if kind == "Layer":
        if attributes["name"] not in kernels or dtype != "float":
            return inputs[0]  # the same, as primitives
        # Cross-entropy's further arguments serve only the native gradient.
        kind, inputs = (
            attributes["name"],
            inputs[1 : 3 if attributes["name"] == "cross_entropy" else None],
        )
    elif kind == "Elementwise":
        kind = attributes["name"]
        if kind == "select":
            inputs = [_as(inputs[0], "bool"), *(_as(item, dtype) for item in inputs[1:])]
        elif kind not in TAKE_BOOLEANS or any(item.dtype == "int" for item in inputs):
            inputs = [_as(item, "int") if item.dtype == "bool" else item for item in inputs]
        kind = kind if kind == "int_divide" else kind.removeprefix("int_")
    elif kind == "Slice":
        return _sliced(inputs[0], [range(*positions) for positions in attributes["region"]])
    elif kind == "Assemble":
        kind, attributes = _assembly(shape, attributes)
    node = Node(kind, tuple(inputs), shape, dtype, attributes)
    # A batch has its booleans as integers.
    return Node("cast", (node,), shape, dtype) if (kind, dtype) == ("Input", "bool") else node


def _as(node: Node, dtype: str) -> Node:
    return node if node.dtype == dtype else Node("cast", (node,), node.shape, dtype)


def _sliced(node: Node, region: Sequence[range]) -> Node:
    """One axis at a time, and forwards, since PyTorch has no negative strides."""
    for axis, positions in enumerate(region):
        shape = (*node.shape[:axis], len(positions), *node.shape[axis + 1 :])
        forwards = positions if positions.step > 0 else positions[::-1]
        if shape != node.shape:
            node = Node("slice", (node,), shape, node.dtype, {"axis": axis, "positions": forwards})
        if positions != forwards:
            node = Node("flip", (node,), shape, node.dtype, {"axis": axis})
    return node


def _assembly(shape: tuple[int, ...], attributes: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """In a forward graph, it either pads one input or joins several."""
    first, *others = attributes["regions"]
    widths = [(start, length - stop) for (start, stop, _), length in zip(first, shape, strict=True)]
    if others:
        return "concat", {"axis": [any(width) for width in widths].index(True)}
    return "pad", {"widths": widths, "fill": attributes["fill"]}
