"""The nodes of a model entry, in an order in which they can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ck import CkError


@dataclass(frozen=True)
class Node:
    """One operation of a model. Its result goes by the node's name."""

    name: str
    op: str
    inputs: Sequence[str]
    attributes: Mapping[str, Any]
    frozen: bool = False

    def fault(self, problem: str) -> CkError:
        return CkError(f"node '{self.name}' ({self.op}): {problem}")


def read_nodes(meta: Mapping[str, Any]) -> list[Node]:
    """Check the wiring of a meta that fits the model schema. The last node is its output."""
    nodes = [Node(**{"attributes": {}, **item}) for item in meta["nodes"]]
    _check_names(meta["input"]["name"], nodes)
    ordered = _in_running_order(nodes)
    _check_output(meta["output"], ordered)
    return ordered


def _check_names(input_name: str, nodes: Sequence[Node]) -> None:
    names = {input_name}
    for node in nodes:
        if node.name in names:
            raise node.fault("its name is already taken")
        names.add(node.name)
    for node in nodes:
        for name in node.inputs:
            if name not in names:
                raise node.fault(f"its input '{name}' is neither a node nor the model's input")


def _in_running_order(nodes: Sequence[Node]) -> list[Node]:
    by_name = {node.name: node for node in nodes}
    try:
        order = list(TopologicalSorter({node.name: node.inputs for node in nodes}).static_order())
    except CycleError as error:
        cycle = error.args[1]
        raise by_name[cycle[0]].fault(f"it is in a cycle: {' -> '.join(cycle)}") from None
    return [by_name[name] for name in order if name in by_name]


def _check_output(output: str, nodes: Sequence[Node]) -> None:
    if all(node.name != output for node in nodes):
        raise CkError(f"the model's output '{output}' is not a node")
    used = {output, *(name for node in nodes for name in node.inputs)}
    for node in nodes:
        if node.name not in used:
            raise node.fault(f"its result does not lead to the output '{output}'")
