"""The nodes of a graph, and how they run over any framework's arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Array = Any
Kernels = Mapping[str, Callable[..., Array]]
"""By kind of node. Each takes the node and the arrays of its inputs."""


@dataclass(eq=False)
class Node:
    """`kind` names a primitive such as MatMul, or in lower case an instruction or a layer."""

    kind: str
    inputs: tuple["Node", ...] = field(repr=False)
    shape: tuple[int, ...]
    dtype: str = "float"
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]


def in_order(results: Sequence[Node]) -> list[Node]:
    """The results and all that they need, each after its inputs."""
    done: dict[Node, None] = {}
    stack = list(results)
    while stack:
        if pending := [node for node in stack[-1].inputs if node not in done]:
            stack += reversed(pending)
        else:
            done[stack.pop()] = None
    return list(done)


def leaves(results: Sequence[Node], *kinds: str) -> list[Node]:
    return [node for node in in_order(results) if node.kind in kinds]


def evaluate(
    results: Sequence[Node], given: Iterable[tuple[Node, Array]], kernels: Kernels
) -> list[Array]:
    """`given` has the inputs, weights and constants. Frameworks trace this once."""
    arrays = dict(given)
    for node in in_order(results):
        if node not in arrays:
            arrays[node] = kernels[node.kind](node, *(arrays[item] for item in node.inputs))
    return [arrays[node] for node in results]


def overhang(node: Node) -> list[int]:
    """How far the last window of a Conv or ConvData reaches below the image, and to its right."""
    names = "image", "result", "kernel", "strides", "pads", "dilations"
    axes = zip(*(node["window"][name] for name in names), strict=True)
    return [
        (result - 1) * stride + (kernel - 1) * dilation + 1 - pad - image
        for image, result, kernel, stride, pad, dilation in axes
    ]
