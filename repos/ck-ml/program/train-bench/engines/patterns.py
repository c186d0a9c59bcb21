"""Finds the groups of nodes for which a framework's user would make one call."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate

from nodes import Node


def as_one_call(node: Node, kinds: Collection[str]) -> Node:
    """A node of one of these kinds that equals this one, or else this one."""
    found = _linear(node) or _silu(node) or _gelu(node) or _attention(node)
    return found if found and found.kind in kinds else node


def _linear(node: Node) -> Node | None:
    """A product of two matrices, plus a bias or a third matrix."""
    for product, addend in (node.inputs, node.inputs[::-1]) if node.kind == "add" else ():
        match product:
            case Node("MatMul", (x, weight), (_, _)) if product.shape == node.shape:
                return Node("linear", (x, weight, addend), node.shape)
            case Node("Reshape", (Node("MatMul", (x, weight), (rows, width)),), (*_, last)):
                if addend.shape == (width,) == (last,):
                    linear = Node("linear", (x, weight, addend), (rows, width))
                    return Node("Reshape", (linear,), node.shape)
    return None


def _silu(node: Node) -> Node | None:
    match node:
        case Node("multiply", (x, Node("sigmoid", (y,))) | (Node("sigmoid", (y,)), x)) if x is y:
            return Node("silu", (x,), node.shape)
    return None


def _gelu(node: Node) -> Node | None:
    """x * (erf(x / sqrt(2)) + 1) / 2, as exporters write it before opset 20."""
    match _without(node, "multiply", 0.5):
        case Node("multiply", (x, step)):
            match _without(step, "add", 1):
                case Node("erf", (inner,)) if _without(inner, "multiply", math.sqrt(0.5)) is x:
                    return Node("gelu", (x,), node.shape, attributes={"approximate": "none"})
    return None


def _without(node: Node, kind: str, number: float) -> Node | None:
    """The other operand, if the node adds or multiplies by this number."""
    given = node.inputs[1].attributes.get("number", math.nan) if node.kind == kind else math.nan
    return node.inputs[0] if math.isclose(given, number, rel_tol=1e-6) else None


def _attention(node: Node) -> Node | None:
    """softmax(queries @ keys * scale + mask) @ values, with or without the scale and the mask."""
    match node:
        case Node("MatMul", (Node("softmax", (scores,)) as shares, values), (_, _, _, _)):
            if shares["axis"] != 3:
                return None
        case _:
            return None
    mask: list[Node] = []
    if scores.kind == "add":
        scores, *mask = scores.inputs
    scale = 1.0
    match scores:
        case Node("multiply", (product, Node(attributes={"number": number}))):
            scores, scale = product, number
    if scores.kind != "MatMul" or scores.shape != shares.shape:
        return None
    inputs = (*scores.inputs, values, *mask)
    return Node("attention", inputs, node.shape, attributes={"scale": scale})


def join_slices(nodes: Sequence[Node]) -> None:
    """Turn slices that divide an axis among them into the parts of one split.

    A slice's gradient is as large as the whole, which a recurrent layer would pay at every step.
    """
    groups = defaultdict(list)
    for node in nodes:
        if node.kind == "slice" and node["positions"].step == 1:
            groups[node.inputs[0], node["axis"]].append(node)
    for (source, axis), slices in groups.items():
        parts = sorted({node["positions"] for node in slices}, key=lambda part: part.start)
        sizes = [len(part) for part in parts]
        if [*accumulate(sizes, initial=0)] == [*(part.start for part in parts), source.shape[axis]]:
            split = Node(
                "split", (source,), source.shape, source.dtype, {"axis": axis, "sizes": sizes}
            )
            for node in slices:
                node.kind, node.inputs = "part", (split,)
                node.attributes = {"index": parts.index(node["positions"])}
